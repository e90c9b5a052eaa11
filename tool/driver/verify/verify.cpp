#include "tool/driver/verify/verify.h"

#include <algorithm>

#include "core/base/stopwatch.h"
#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/outline/outline.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/verify/accuracy.h"
#include "tool/driver/verify/branches.h"
#include "tool/driver/verify/bypass.h"
#include "tool/driver/verify/common_part.h"
#include "tool/driver/verify/generation.h"
#include "tool/driver/verify/interface.h"
#include "tool/driver/verify/layer_errors.h"
#include "tool/driver/verify/random_seeds.h"
#include "tool/driver/verify/sample_search.h"

namespace onnxfold {
namespace {

constexpr int kUsualTokens = 3;
constexpr int64_t kUsualPrompt = 7;

/// Two models with one interface, all of whose nodes can run.
class Verifier {
 public:
  /// `samples` are the user's, if any.
  Verifier(const Subject& first, const Subject& second, size_t ownOutputs, Samples samples,
           const VerifyOptions& options, VerifyResult& result)
      : model_(first.model),
        samples_(std::move(samples)),
        options_(options),
        result_(result),
        generator_(first.model, options.inputs),
        cache_(generator_.cache()),
        comparison_(first, second, ownOutputs, options, result) {}

  void run() {
    if (options_.generatedTokens.value_or(0) != 0) requireDecoder(cache_);
    result_.status = samples_.empty() ? SampleSearch(comparison_, generator_, options_, result_).run() : compareGiven();
    // The tokens of a model that differs, such as a quantized one, are of interest too.
    const bool isAsked = options_.generatedTokens.has_value();
    if (cache_.canGenerate() && options_.generatedTokens != 0 && (isAsked || passes())) generate(isAsked);
    result_.layerErrors = comparison_.errorProfile().layers();
    const std::string unreached = passes() ? reportUnreached(comparison_, result_) : "";
    std::string doubt = comparison_.evidence().conclude(!samples_.empty(), result_);
    if (!unreached.empty() && samples_.empty() && !options_.isOwnRewrite) doubt = unreached + "; try --input";
    if (doubt.empty()) return;
    result_.status = VerifyStatus::Unsupported;
    result_.reason = std::move(doubt);
  }

 private:
  bool passes() const { return result_.status == VerifyStatus::Passed; }

  VerifyStatus compareGiven() {
    for (const auto& load : samples_) {
      if (options_.progress) options_.progress("verifying", result_.samples.size(), samples_.size());
      const Sample sample = load();
      comparison_.runFirst(sample);
      result_.samples.push_back(sample.label);
      if (!comparison_.agrees(sample)) return VerifyStatus::Failed;
    }
    return VerifyStatus::Passed;
  }

  void generate(bool isAsked) {
    if (options_.progress) options_.progress("decoding", 0, 0);
    Samples prompts = samples_;
    const SampleStyle style{.cachedTokens = 0, .newTokens = kUsualPrompt, .padding = SampleStyle::Padding::Left};
    if (prompts.empty()) prompts.emplace_back([&] { return generator_.generate(style); });
    if (!isAsked) prompts.resize(1);
    for (const auto& load : prompts) {
      const Sample prompt = load();
      try {
        if (!compareGeneration(comparison_, cache_, prompt, options_.generatedTokens.value_or(kUsualTokens), passes(),
                               result_))
          result_.status = VerifyStatus::Failed;
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::BadInput) throw;
        if (isAsked && passes()) unsupported("the first model does not decode: ", error.what());
        result_.notes.push_back(cat("The first model does not decode, so no tokens were compared: ", error.what()));
        return;
      }
      if (!result_.generation->agrees()) return passes() ? judgeOtherTokens() : void();
    }
  }

  /// Where each step's logits match to within rounding, another token means that two of them were level.
  void judgeOtherTokens() {
    const size_t step = result_.generation->first.size();
    if (options_.toleranceOf(model_.graph->outputs()[*cache_.logits]->name()).isSet()) {
      result_.status = VerifyStatus::Failed;
      result_.reason = cat("token ", step, " of greedy decoding differs");
      return;
    }
    result_.caveats.push_back(cat("rounding makes greedy decoding pick another token at step ", step));
    result_.isPartial = true;
  }

  const Model& model_;
  Samples samples_;
  const VerifyOptions& options_;
  VerifyResult& result_;
  SampleGenerator generator_;
  const KvCache& cache_;
  Comparison comparison_;
};

void requireKnownOutputs(const Model& model, const VerifyOptions& options) {
  Strings names;
  for (const Value* output : model.graph->outputs()) names.push_back(output->name());
  for (const auto& [name, tolerance] : options.toleranceByOutput) {
    if (std::find(names.begin(), names.end(), name) == names.end())
      badInput("the model has no output ", quote(name), didYouMean(name, names));
  }
}

void addMetrics(const Subject& first, const Subject& second, Samples samples, const VerifyOptions& options,
                VerifyResult& result) {
  constexpr size_t kGeneratedSamples = 8;
  if (samples.size() == 1) samples = splitBatch(first.model, samples.front());
  if (samples.empty())
    samples = acceptedSamples(first.model, options.inputs, *deploy(first, options.runtime), kGeneratedSamples);
  measureAccuracy(first, second, samples, options, result);
  if (options.metrics) result.accuracy->layers = measureLayers(first.model, second.model, samples, options);
}

void compareWithOneInterface(const Subject& first, const Subject& second, const VerifyOptions& options,
                             VerifyResult& result) {
  const bool isExternal = options.runtime.backend == BackendKind::OnnxRuntime;
  if (const auto seeded = withPairedSeeds(first.model, second.model, options.runtime.seed, isExternal))
    return compareWithOneInterface({seeded->first, ""}, {seeded->second, ""}, options, result);
  requireKnownOutputs(first.model, options);
  Samples samples = options.inputs.hasSamples() ? makeSamples(first.model, options.inputs) : Samples();
  if (options.metrics || options.minCosine) addMetrics(first, second, samples, options, result);
  if (options.minCosine) return;
  const size_t outputs = first.model.graph->outputs().size();
  const std::optional<Bypass> bypass =
      isExternal ? std::nullopt : bypassUnsupported(first.model, second.model, options.runtime.schemas);
  if (!bypass) return Verifier(first, second, outputs, std::move(samples), options, result).run();
  result.bypassedOperators = bypass->operators;
  if (!bypass->difference.empty()) {
    result.status = VerifyStatus::Failed;
    result.reason = bypass->difference;
    return;
  }
  result.caveats.push_back(cat(join(bypass->operators, ", "), " cannot run here and ",
                               bypass->operators.size() == 1 ? "was" : "were", " bypassed"));
  result.isPartial = true;
  const SampleGenerator generator(bypass->first, options.inputs);
  for (auto& load : samples) {
    load = [&generator, given = load] {
      Sample sample = given();
      sample.feed = generator.generate({}, std::move(sample.feed)).feed;
      return sample;
    };
  }
  Verifier({bypass->first, ""}, {bypass->second, ""}, outputs, std::move(samples), options, result).run();
}

void compare(const LoadedModel& first, const LoadedModel& second, const VerifyOptions& options, VerifyResult& result) {
  Strings changes = interfaceChanges(first.model, second.model);
  if (changes.empty())
    return compareWithOneInterface({first.model, first.file()}, {second.model, second.file()}, options, result);
  const auto part =
      options.keepsInterface ? std::nullopt : findCommonPart(first.model, second.model, options.runtime.schemas);
  if (part && !(options.keepsOutputs && part->onlyLacksOutputs)) {
    result.caveats = part->limits;
    return compareWithOneInterface({part->first, ""}, {part->second, ""}, options, result);
  }
  result.status = VerifyStatus::Failed;
  result.reason = "the interface changed: " + changes[0];
  result.interfaceChanges = std::move(changes);
}

}  // namespace

Tolerance VerifyOptions::toleranceOf(const std::string& output) const {
  const auto own = toleranceByOutput.find(output);
  if (own == toleranceByOutput.end()) return tolerance;
  return {own->second.rtol ? own->second.rtol : tolerance.rtol, own->second.atol ? own->second.atol : tolerance.atol};
}

VerifyResult verify(const ModelSource& first, const ModelSource& second, VerifyOptions options) {
  LoadedModel expected = loadModel(first);
  nameOnlyInput(options.inputs, expected);
  LoadedModel actual = loadModel(second);
  VerifyResult result = verifyLoaded(expected, actual, options);
  result.warnings = warningsOf({&expected, &actual});
  if (options.outline) result.graphs = outlinesOf(expected.model, actual.model);
  return result;
}

VerifyResult verifyLoaded(LoadedModel& first, LoadedModel& second, const VerifyOptions& options) {
  const Stopwatch watch;
  require(!options.minCosine || (!options.tolerance.isSet() && options.toleranceByOutput.empty()),
          "--min-cosine takes the place of --rtol and --atol");
  if (options.progress) options.progress("verifying", 0, 0);
  VerifyOptions complete = options;
  if (complete.runtime.schemas == nullptr) complete.runtime.schemas = &onnxSchemas();
  complete.runtime.seed = options.inputs.seed;
  for (LoadedModel* loaded : {&first, &second})
    namingFile(loaded->path, [&] { inferFacts(loaded->model, complete.runtime.schemas); });
  VerifyResult result;
  result.backend = backendLabel(options.runtime.backend);
  try {
    compare(first, second, complete, result);
  } catch (Error& error) {
    if (error.kind() == Error::Kind::BadInput) {
      error.inFile(first.path.string());
      throw;
    }
    result.status = VerifyStatus::Unsupported;
    result.reason = error.what();
    result.outputs.clear();
  }
  if (result.status != VerifyStatus::Passed) result.caveats.clear();
  result.ms = watch.ms();
  return result;
}

}  // namespace onnxfold
