#include "onnxfold/onnxfold.h"
#include "tool/api/conversions.h"
#include "tool/api/custom_passes.h"

namespace onnxfold {
namespace {

template <class Work>
auto withPublicErrors(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const bool isBadInput = error.kind() == Error::Kind::BadInput;
    throw api::Error(isBadInput ? api::Error::Kind::BadInput : api::Error::Kind::Unsupported, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    throw api::Error(api::Error::Kind::BadInput, cat(error.path1().string(), ": ", error.code().message()));
  }
}

api::OptimizeResult optimizeTo(const api::ModelSource& input, const std::filesystem::path& output,
                               const api::OptimizeOptions& given) {
  OptimizeOptions options = toDriver(given);
  options.output = output;
  const CustomPasses custom(given.customPasses);
  custom.installIn(options.rewrite);
  return toPublic(optimize(toDriver(input), std::move(options)));
}

}  // namespace

api::OptimizeResult api::optimize(const ModelSource& input, const std::filesystem::path& output,
                                  const OptimizeOptions& options) {
  return withPublicErrors([&] {
    require(!output.empty(), "the output path is empty");
    return optimizeTo(input, output, options);
  });
}

api::OptimizeResult api::optimize(const ModelSource& input, const OptimizeOptions& options) {
  return withPublicErrors([&] { return optimizeTo(input, {}, options); });
}

api::Verification api::verify(const ModelSource& first, const ModelSource& second, const VerifyOptions& options) {
  return withPublicErrors(
      [&] { return toPublic(onnxfold::verify(toDriver(first), toDriver(second), toDriver(options))); });
}

api::Tensors api::run(const ModelSource& model, const Tensors& inputs, const RunOptions& options) {
  return withPublicErrors(
      [&] { return toPublic(runModel(toDriver(model), toDriver(inputs, options)).samples.front()); });
}

api::BenchResult api::bench(const ModelSource& model, const BenchOptions& options) {
  return withPublicErrors([&] { return toPublic(onnxfold::bench({toDriver(model)}, toDriver(options))); });
}

api::BenchResult api::bench(const ModelSource& first, const ModelSource& second, const BenchOptions& options) {
  return withPublicErrors(
      [&] { return toPublic(onnxfold::bench({toDriver(first), toDriver(second)}, toDriver(options))); });
}

api::CheckResult api::check(const ModelSource& model, const CheckOptions& options) {
  return withPublicErrors([&] { return toPublic(onnxfold::check({toDriver(model)}, toDriver(options))); });
}

std::string api::version() { return ONNXFOLD_VERSION; }

}  // namespace onnxfold
