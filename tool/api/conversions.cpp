#include "tool/api/conversions.h"

#include "core/base/checked.h"
#include "core/base/error.h"
#include "passes/registry.h"

namespace onnxfold {
namespace {

// The public enums list their values in the order of the inner ones.
static_assert(static_cast<int>(api::Backend::OnnxRuntime) == static_cast<int>(BackendKind::OnnxRuntime));
static_assert(static_cast<int>(api::Layout::Nhwc) == static_cast<int>(ImageLayout::Nhwc));
static_assert(static_cast<int>(api::Verify::Require) == static_cast<int>(Verification::Require));
static_assert(static_cast<int>(api::ExternalData::Never) == static_cast<int>(ExternalData::Never));
static_assert(static_cast<int>(api::Verification::Status::Unsupported) == static_cast<int>(VerifyStatus::Unsupported));
static_assert(static_cast<int>(api::CheckResult::Status::Failed) == static_cast<int>(CheckStatus::Failed));

Tensor tensorOf(const api::Tensor& given) {
  const ElementType type = elementTypeNamed(given.elementType);
  const int64_t count = elementCount(given.shape);
  if (type == ElementType::String) {
    require(std::ssize(given.strings) == count, "the shape ", given.shape, " takes ", count, " strings, not ",
            given.strings.size());
    return Tensor::ofStrings(given.shape, given.strings);
  }
  const size_t bytes = storageBytes(type, count);
  require(given.bytes.size() == bytes, given.elementType, given.shape, " takes ", bytes, " bytes, not ",
          given.bytes.size());
  return Tensor::copyOf(type, given.shape, given.bytes);
}

std::map<std::string, Tensor> tensorsOf(const api::Tensors& given) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, tensor] : given) {
    try {
      tensors.emplace(name, tensorOf(tensor));
    } catch (Error& error) {
      error.atNode("input " + quote(name));
      throw;
    }
  }
  return tensors;
}

template <class Options>
InputOptions inputsOf(const Options& given) {
  return {.shapes = given.testShapes, .files = given.inputs, .seed = given.seed, .tensors = tensorsOf(given.tensors)};
}

template <class Options>
RuntimeOptions runtimeOf(const Options& given) {
  require(given.threads >= 0, "the number of threads is negative");
  return {.backend = static_cast<BackendKind>(given.backend), .threads = given.threads};
}

template <class Options>
Target targetOf(const Options& given) {
  constexpr std::array kNames = {"standard", "onnxruntime", "conservative"};
  return findTarget(given.targetProfile.empty() ? kNames.at(static_cast<size_t>(given.target)) : given.targetProfile);
}

InputFormat formatOf(const api::InputFormat& given) {
  InputFormat format{.mean = given.mean, .deviation = given.deviation};
  if (!given.type.empty()) format.type = elementTypeNamed(given.type);
  if (given.layout) format.layout = static_cast<ImageLayout>(*given.layout);
  return format;
}

BenchOptions timingOf(const api::Timing& given) {
  require(given.runs.value_or(1) >= 1, "the number of runs is below 1");
  require(given.warmup.value_or(0) >= 0, "the number of warm-up runs is negative");
  require(given.maxSeconds.value_or(0) >= 0, "the time limit is negative");
  return {.runs = given.runs, .warmup = given.warmup, .maxSeconds = given.maxSeconds};
}

}  // namespace

ElementType elementTypeNamed(std::string_view name) {
  for (int type = 1; type <= static_cast<int>(ElementType::Float6E3M2); ++type) {
    if (typeName(elementTypeFrom(type)) == name) return elementTypeFrom(type);
  }
  badInput(quote(name), " is no element type");
}

ModelSource toDriver(const api::ModelSource& given) {
  ModelSource source{given.path()};
  if (given.bytes() != nullptr) source.bytes = *given.bytes();
  return source;
}

VerifyOptions toDriver(const api::VerifyOptions& given) {
  return {.inputs = inputsOf(given),
          .runtime = runtimeOf(given),
          .tolerance = {.rtol = given.rtol, .atol = given.atol},
          .keepsInterface = given.strictInterface,
          .generatedTokens = given.generate};
}

OptimizeOptions toDriver(const api::OptimizeOptions& given) {
  OptimizeOptions options;
  options.surgery.inputShapes = given.inputShapes;
  options.surgery.freezeInitializers = given.freezeInitializers;
  options.surgery.lastToken = given.lastToken;
  options.surgery.outputs = given.outputs;
  options.surgery.frozenInputs = tensorsOf(given.freezeInputs);
  options.surgery.renames = given.rename;
  options.surgery.float32 = given.float32;
  for (const auto& [name, format] : given.inputFormats) options.surgery.inputFormats[name] = formatOf(format);
  options.splitAt = given.splitAt;
  options.valueInfo = given.valueInfo;
  options.measure = given.measure;
  options.opset = given.opset;
  options.rewrite.target = targetOf(given);
  require(given.maxRank.value_or(1) >= 1, "the highest rank is below 1");
  options.rewrite.target.accepts = options.rewrite.target.accepts.overriddenBy({.ops = given.allowOps,
                                                                                .deniedOps = given.denyOps,
                                                                                .maxRank = given.maxRank,
                                                                                .staticShapes = given.staticShapes});
  options.rewrite.only = given.passes;
  options.rewrite.skip = given.skip;
  options.rewrite.keep.insert(given.keep.begin(), given.keep.end());
  options.rewrite.explain = given.explain;
  options.verification = static_cast<Verification>(given.verify);
  options.verify = toDriver(given.verifyOptions);
  options.externalData = static_cast<ExternalData>(given.externalData);
  return options;
}

RunOptions toDriver(const api::Tensors& inputs, const api::RunOptions& given) {
  return {.inputs = {.seed = given.seed, .tensors = tensorsOf(inputs)},
          .runtime = runtimeOf(given),
          .generatesInputs = false,
          .returnsOutputs = true};
}

BenchOptions toDriver(const api::BenchOptions& given) {
  BenchOptions options = timingOf(given.timing);
  options.inputs = inputsOf(given);
  options.runtime = runtimeOf(given);
  options.maxSlowdown = given.maxSlowdown;
  return options;
}

CheckOptions toDriver(const api::CheckOptions& given) {
  CheckOptions options{.skip = given.skip,
                       .gates = {.target = targetOf(given),
                                 .limits = {.ops = given.allowOps,
                                            .deniedOps = given.denyOps,
                                            .domains = given.allowDomains,
                                            .minOpset = given.minOpset,
                                            .maxOpset = given.maxOpset,
                                            .maxRank = given.maxRank,
                                            .staticShapes = given.staticShapes},
                                 .maxBytes = given.maxBytes,
                                 .maxNodes = given.maxNodes,
                                 .optimized = given.optimized,
                                 .baseline = given.baseline ? toDriver(*given.baseline) : ModelSource(),
                                 .maxSlowdown = given.maxSlowdown},
                       .verify = toDriver(given.verifyOptions),
                       .bench = timingOf(given.timing)};
  options.verify.inputs.testData = given.testData;
  return options;
}

api::Verification toPublic(const VerifyResult& result) {
  api::Verification shown{.status = static_cast<api::Verification::Status>(result.status),
                          .reason = result.reason,
                          .caveats = result.caveats};
  for (const TensorDifference& output : result.outputs) {
    shown.outputs.push_back({output.name, output.maxAbsError, output.maxRelError});
  }
  return shown;
}

api::OptimizeResult toPublic(OptimizeResult result) {
  api::OptimizeResult shown{.before = {result.before.nodes, result.before.bytes, result.before.ops},
                            .after = {result.after.nodes, result.after.bytes, result.after.ops},
                            .files = {result.files.begin(), result.files.end()},
                            .verification = toPublic(result.verification),
                            .hints = result.hints,
                            .serialized = std::move(result.serialized)};
  for (const PassCount& pass : result.journal.passes) shown.rewrites[pass.name] += pass.rewrites;
  for (const NearMiss& miss : result.journal.nearMisses)
    shown.nearMisses.push_back({miss.pass, miss.node, miss.reason});
  for (const RejectedRewrite& wrong : result.rejected) shown.rejected.push_back({wrong.pass, wrong.key, wrong.reason});
  return shown;
}

api::Tensors toPublic(const SampleOutputs& result) {
  api::Tensors outputs;
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const OutputSummary& summary = result.outputs[i];
    if (!result.data[i].isTensor()) unsupported("the output ", quote(summary.name), " is no tensor: ", summary.type);
    const Tensor& tensor = result.data[i].tensor;
    api::Tensor& shown = outputs[summary.name] = {std::string(typeName(tensor.type())), tensor.shape()};
    if (tensor.type() == ElementType::String) {
      shown.strings = tensor.strings();
    } else {
      shown.bytes.assign(tensor.bytes().begin(), tensor.bytes().end());
    }
  }
  return outputs;
}

api::BenchResult toPublic(const BenchResult& result) {
  const Measurement& measurement = result.measurements.front();
  api::BenchResult shown{.device = measurement.device,
                         .threads = measurement.threads,
                         .steady = measurement.steady,
                         .overBudget = result.overBudget,
                         .notes = result.warnings};
  shown.notes.insert(shown.notes.end(), result.notes.begin(), result.notes.end());
  for (const ModelTiming& model : measurement.models)
    shown.models.push_back(
        {model.path, model.medianMs, model.p90Ms, model.minMs, model.prepareMs, model.peakBytes, model.runsMs});
  if (const std::optional<Speedup>& speedup = measurement.speedup) {
    shown.speedup = {speedup->ratio};
    if (speedup->interval) shown.speedup = {speedup->ratio, speedup->interval->low, speedup->interval->high};
  }
  if (const ModelTiming* wrong = result.wrongModel())
    shown.wrongOutputs = cat(wrong->path, ": ", wrong->outputs.detail);
  return shown;
}

api::CheckResult toPublic(const CheckResult& result) {
  using Status = api::CheckResult::Status;
  api::CheckResult shown{.status = static_cast<Status>(result.status())};
  for (const ModelChecks& model : result.models) {
    for (const CheckOutcome& check : model.checks) {
      shown.checks.push_back({model.path, check.name, static_cast<Status>(check.status), {}, check.detail});
      for (const Problem& problem : check.problems)
        shown.checks.back().problems.push_back({problem.node, problem.message, problem.remedy});
    }
    shown.warnings.insert(shown.warnings.end(), model.warnings.begin(), model.warnings.end());
  }
  return shown;
}

}  // namespace onnxfold
