#include "onnxfold/onnxfold.h"
#include "tool/api/custom_passes.h"
#include "tool/driver/optimize/optimize.h"

namespace onnxfold {
namespace {

// The public enums list their values in the order of the inner ones.
static_assert(static_cast<int>(api::Backend::OnnxRuntime) == static_cast<int>(BackendKind::OnnxRuntime));
static_assert(static_cast<int>(api::Target::Conservative) == static_cast<int>(Target::Conservative));
static_assert(static_cast<int>(api::Verify::Require) == static_cast<int>(Verification::Require));
static_assert(static_cast<int>(api::ExternalData::Never) == static_cast<int>(ExternalData::Never));
static_assert(static_cast<int>(api::Verification::Status::Unsupported) == static_cast<int>(VerifyStatus::Unsupported));

template <class Work>
auto withPublicErrors(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const bool isBadInput = error.kind() == Error::Kind::BadInput;
    throw api::Error(isBadInput ? api::Error::Kind::BadInput : api::Error::Kind::Unsupported, error.what());
  }
}

VerifyOptions inner(const api::VerifyOptions& given) {
  require(given.threads >= 0, "the number of threads is negative");
  return {.inputs = {.shapes = given.testShapes, .files = given.inputs, .seed = given.seed},
          .runtime = {.backend = static_cast<BackendKind>(given.backend), .threads = given.threads, .seed = given.seed},
          .tolerance = {.rtol = given.rtol, .atol = given.atol},
          .keepsInterface = given.strictInterface,
          .generatedTokens = given.generate};
}

OptimizeOptions inner(const api::OptimizeOptions& given) {
  OptimizeOptions options;
  options.surgery.inputShapes = given.inputShapes;
  options.surgery.freezeInitializers = given.freezeInitializers;
  options.opset = given.opset;
  options.rewrite.target = static_cast<Target>(given.target);
  options.rewrite.only = given.passes;
  options.rewrite.skip = given.skip;
  options.rewrite.keep.insert(given.keep.begin(), given.keep.end());
  options.rewrite.explain = given.explain;
  options.verification = static_cast<Verification>(given.verify);
  options.verify = inner(given.verifyOptions);
  options.externalData = static_cast<ExternalData>(given.externalData);
  return options;
}

api::Verification outer(const VerifyResult& result) {
  api::Verification shown{.status = static_cast<api::Verification::Status>(result.status),
                          .reason = result.reason,
                          .caveats = result.caveats};
  for (const TensorDifference& output : result.outputs) {
    shown.outputs.push_back({output.name, output.maxAbsError, output.maxRelError});
  }
  return shown;
}

api::OptimizeResult outer(const OptimizeResult& result) {
  api::OptimizeResult shown{.before = {result.before.nodes, result.before.bytes, result.before.ops},
                            .after = {result.after.nodes, result.after.bytes, result.after.ops},
                            .files = {result.files.begin(), result.files.end()},
                            .verification = outer(result.verification),
                            .hints = result.hints};
  for (const PassCount& pass : result.journal.passes) shown.rewrites[pass.name] += pass.rewrites;
  for (const NearMiss& miss : result.journal.nearMisses)
    shown.nearMisses.push_back({miss.pass, miss.node, miss.reason});
  for (const RejectedRewrite& wrong : result.rejected) shown.rejected.push_back({wrong.pass, wrong.key, wrong.reason});
  return shown;
}

}  // namespace

api::OptimizeResult api::optimize(const std::filesystem::path& input, const std::filesystem::path& output,
                                  const OptimizeOptions& options) {
  return withPublicErrors([&] {
    onnxfold::OptimizeOptions all = inner(options);
    all.input = input;
    all.output = output;
    const CustomPasses custom(options.customPasses);
    custom.installIn(all.rewrite);
    return outer(onnxfold::optimize(all));
  });
}

api::Verification api::verify(const std::filesystem::path& first, const std::filesystem::path& second,
                              const VerifyOptions& options) {
  return withPublicErrors([&] {
    LoadedModel expected = loadModel(first), actual = loadModel(second);
    return outer(onnxfold::verify(expected, actual, inner(options)));
  });
}

std::string api::version() { return ONNXFOLD_VERSION; }

}  // namespace onnxfold
