#include "flow/verify/verify.h"

#include <algorithm>
#include <array>

#include "core/base/stopwatch.h"
#include "core/infer/infer.h"
#include "flow/verify/bypass.h"
#include "flow/verify/comparison.h"
#include "flow/verify/half_rounding.h"
#include "io/onnx/onnx_library.h"

namespace onnxfold {
namespace {

constexpr int kMostAttempts = 8;
constexpr double kUsualTapBytes = 16 << 20;
/// A static model with inputs of up to this many elements is cheap to run on a second sample too.
constexpr int64_t kSmallInput = 1 << 14;

bool isDynamic(const Graph& graph) {
  return std::any_of(graph.inputs().begin(), graph.inputs().end(), [](const Value* input) {
    return input->initializer() == nullptr && !input->facts().staticShape();
  });
}

size_t samplesWanted(const Graph& graph, const Feed& feed) {
  int64_t elements = 0;
  for (const auto& [name, datum] : feed) elements += datum.tensor.size();
  if (isDynamic(graph)) return 2;
  if (feed.empty() || elements > kSmallInput) return 1;
  // A handful of numbers easily misses the case that differs.
  return elements < 256 && graph.nodeCount() < 100 ? 6 : 2;
}

/// Compares on generated inputs until enough of them were accepted and showed something.
VerifyStatus compareGenerated(Comparison& comparison, const Model& model, const VerifyOptions& options, Sample sample,
                              VerifyResult& result) {
  const bool dynamic = isDynamic(*model.graph);
  const size_t wanted = samplesWanted(*model.graph, sample.feed);
  std::string refusal;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    if (options.progress) options.progress("verifying", std::min(result.samples.size(), wanted), wanted);
    std::vector<Datum> expected;
    try {
      if (attempt > 0) sample = generateSample(model, options.inputs, attempt);
      expected = comparison.runFirst(sample);
    } catch (const Error& error) {
      // Other inputs may suit the graph, but will not bring an operator or lift a limit.
      if (error.kind() != Error::Kind::BadInput && result.samples.empty()) throw;
      if (refusal.empty()) refusal = cat(error.what(), " (", sample.label, ")");
      if (error.kind() != Error::Kind::BadInput) break;
      continue;
    }
    if (!comparison.agrees(sample, expected)) return VerifyStatus::Failed;
    if (result.samples.size() >= wanted && comparison.whyVacuous().empty()) break;
  }
  if (result.samples.empty())
    unsupported("the model runs on none of the generated inputs: ", refusal, "; try --input or --test-shape");
  if (dynamic && result.samples.size() == 1)
    result.notes.push_back(cat("The model took only one of the shapes that were tried: ", refusal));
  return VerifyStatus::Passed;
}

VerifyStatus compareWith(const TapChoice& taps, const Subject& first, const Subject& second,
                         const VerifyOptions& options, const std::vector<Sample>& samples, VerifyResult& result) {
  Comparison comparison(first, second, taps, options, result);
  if (options.inputs.files.empty() && options.inputs.testData.empty()) {
    if (compareGenerated(comparison, first.model, options, samples[0], result) == VerifyStatus::Failed)
      return VerifyStatus::Failed;
    result.reason = comparison.whyVacuous();
    return result.reason.empty() ? VerifyStatus::Passed : VerifyStatus::Unsupported;
  }
  for (const Sample& sample : samples) {
    if (options.progress) options.progress("verifying", result.samples.size(), samples.size());
    if (!comparison.agrees(sample, comparison.runFirst(sample))) return VerifyStatus::Failed;
  }
  // One number from one sample cannot vary, and the user chose that sample.
  const auto isNumber = [](const Value* output) { return output->shape() && product(*output->shape()) == Dim(1); };
  const auto& outputs = first.model.graph->outputs();
  result.reason = comparison.whyVacuous();
  if (samples.size() == 1 && std::all_of(outputs.begin(), outputs.end(), isNumber) && !outputs.empty() &&
      result.outputs[0].note == "constant")
    result.reason.clear();
  return result.reason.empty() ? VerifyStatus::Passed : VerifyStatus::Unsupported;
}

/// Keeping every inner tensor costs more than running the model, so that is done only to locate a difference.
VerifyStatus compare(const Subject& first, const Subject& second, const VerifyOptions& options,
                     const std::vector<Sample>& samples, VerifyResult& result) {
  if (options.runtime.backend == BackendKind::OnnxRuntime)
    return compareWith({}, first, second, options, samples, result);
  const VerifyResult blank = result;
  const TapChoice some = chooseSharedTensors(first.model, second.model, samples[0].feed, kUsualTapBytes);
  const VerifyStatus status = compareWith(some, first, second, options, samples, result);
  if (status != VerifyStatus::Failed || some.isComplete) return status;
  const double most = static_cast<double>(availableMemory()) / 16;
  try {
    VerifyResult closer = blank;
    closer.status = compareWith({chooseSharedTensors(first.model, second.model, samples[0].feed, most).tensors}, first,
                                second, options, samples, closer);
    result = std::move(closer);
    return result.status;
  } catch (const Error&) {
    return status;  // The difference stands, though a limit keeps it from being located.
  }
}

void requireKnownOutputs(const Model& model, const VerifyOptions& options) {
  Strings names;
  for (const Value* output : model.graph->outputs()) names.push_back(output->name());
  for (const auto& [name, tolerance] : options.toleranceByOutput) {
    if (std::find(names.begin(), names.end(), name) == names.end())
      badInput("the model has no output ", quote(name), didYouMean(name, names));
  }
}

VerifyStatus decide(const LoadedModel& first, const LoadedModel& second, const VerifyOptions& options,
                    VerifyResult& result) {
  result.interfaceChanges = interfaceChanges(first.model, second.model);
  if (!result.interfaceChanges.empty()) {
    result.reason = "the interface changed: " + result.interfaceChanges[0];
    return VerifyStatus::Failed;
  }
  requireKnownOutputs(first.model, options);
  const bool ownRuntime = options.runtime.backend != BackendKind::OnnxRuntime;
  const std::optional<Model> rounded =
      ownRuntime ? withRoundedHalves(first.model, second.model, options.runtime.schemas) : std::nullopt;
  const Model& candidate = rounded ? *rounded : second.model;
  const std::optional<Bypass> bypass =
      ownRuntime ? bypassUnsupported(first.model, candidate, options.runtime.schemas) : std::nullopt;
  if (!bypass)
    return compare({first.model, first.path}, {candidate, second.path}, options,
                   makeSamples(first.model, options.inputs), result);
  result.bypassedOperators = bypass->operators;
  result.reason = bypass->difference;
  if (!result.reason.empty()) return VerifyStatus::Failed;
  std::vector<Sample> samples = makeSamples(first.model, options.inputs);
  for (Sample& sample : samples)
    sample.feed = generateSample(bypass->first, options.inputs, 0, std::move(sample.feed)).feed;
  return compare({bypass->first, ""}, {bypass->second, ""}, options, samples, result);
}

}  // namespace

VerifyResult verify(LoadedModel& first, LoadedModel& second, const VerifyOptions& options) {
  constexpr std::array<std::string_view, 4> kBackends = {"cpu", "opencl", "reference", "onnxruntime"};
  const Stopwatch watch;
  if (options.progress) options.progress("verifying", 0, 0);
  VerifyOptions complete = options;
  if (complete.runtime.schemas == nullptr) complete.runtime.schemas = &onnxSchemas();
  complete.runtime.seed = options.inputs.seed;
  for (LoadedModel* loaded : {&first, &second}) {
    try {
      inferFacts(loaded->model, complete.runtime.schemas);
    } catch (Error& error) {
      error.inFile(loaded->path.string());
      throw;
    }
  }
  VerifyResult result;
  result.backend = kBackends[static_cast<size_t>(options.runtime.backend)];
  try {
    result.status = decide(first, second, complete, result);
  } catch (Error& error) {
    if (error.kind() == Error::Kind::BadInput) {
      error.inFile(first.path.string());
      throw;
    }
    result.status = VerifyStatus::Unsupported;
    result.reason = error.what();
    result.outputs.clear();
  }
  const std::vector<Node*> nodes = allNodes(*second.model.graph);
  if (result.status == VerifyStatus::Passed &&
      std::any_of(nodes.begin(), nodes.end(), [](const Node* node) { return node->is(Op::If); })) {
    result.notes.emplace_back(
        "Of each If, only the branches that the samples took were compared; --input can steer it.");
  }
  result.ms = watch.ms();
  return result;
}

}  // namespace onnxfold
