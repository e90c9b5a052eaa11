#include "tool/driver/verify/accuracy.h"

#include <cmath>

#include "tool/driver/run/decoding.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/verify/accuracy_meter.h"

namespace onnxfold {
namespace {

class RoundingRunner final : public Runner {
 public:
  RoundingRunner(const Model& model, const RuntimeOptions& runtime)
      : count_(model.graph->outputs().size()),
        model_(model, runtime, {.watched = Operands(model.graph->outputs().begin(), model.graph->outputs().end())}) {}

  std::vector<Datum> run(const Feed& inputs) override {
    std::vector<Datum> outputs(count_);
    model_.run(inputs, {}, [&](Slot slot, Datum& datum) { outputs[slot.first] = datum; });
    return outputs;
  }
  uint64_t peakBytes() const override { return model_.runner().peakBytes(); }
  std::string device() const override { return model_.runner().device(); }

 private:
  size_t count_;
  ObservedModel model_;
};

Generation generateBoth(Runner& first, Runner& second, const KvCache& cache, const Feed& prompt, int steps) {
  Generation tokens;
  Decoding ofFirst(cache, prompt), ofSecond(cache, prompt);
  while (std::ssize(tokens.first) < steps && tokens.agrees()) {
    tokens.first.push_back(ofFirst.step(first));
    tokens.second.push_back(ofSecond.step(second));
  }
  return tokens;
}

}  // namespace

std::unique_ptr<Runner> deploy(const Subject& subject, RuntimeOptions runtime) {
  if (runtime.backend != BackendKind::OnnxRuntime) return std::make_unique<RoundingRunner>(subject.model, runtime);
  runtime.onnxRuntimeOptimizes = true;
  return RunnerFactory(subject.model, subject.path, runtime).make();
}

void measureAccuracy(const Subject& first, const Subject& second, const Samples& samples, const VerifyOptions& options,
                     VerifyResult& result, const Graph* inlined) {
  const std::unique_ptr<Runner> expected = deploy(first, options.runtime), actual = deploy(second, options.runtime);
  AccuracyMeter meter(inlined != nullptr ? *inlined : *first.model.graph);
  Strings labels;
  for (const auto& load : samples) {
    if (options.progress) options.progress("measuring the accuracy", labels.size(), samples.size());
    const Sample sample = load();
    meter.add(expected->run(sample.feed), actual->run(sample.feed));
    labels.push_back(sample.label);
  }
  Accuracy& accuracy = result.accuracy.emplace(meter.result());
  accuracy.isOnGeneratedSamples = !options.inputs.hasSamples();
  accuracy.minCosine = options.minCosine;
  if (!options.minCosine) return;
  if (options.generatedTokens > 0) {
    result.generation = generateBoth(*expected, *actual, findKvCache(*first.model.graph), samples.front()().feed,
                                     *options.generatedTokens);
  }
  result.samples = std::move(labels);
  result.backend = backendLabel(options.runtime.backend);
  result.device = actual->device();
  result.status = accuracy.cosine() >= *options.minCosine ? VerifyStatus::Passed : VerifyStatus::Failed;
  if (result.status == VerifyStatus::Failed)
    result.reason = cat(describeWorst(accuracy), ", and the budget is ", *options.minCosine);
  if (result.status == VerifyStatus::Passed && !meter.whyBlind().empty()) {
    result.status = VerifyStatus::Unsupported;
    result.reason = meter.whyBlind();
  }
}

std::string describeWorst(const Accuracy& accuracy) {
  const OutputAccuracy* worst = accuracy.worst();
  // Down, so that a cosine below the budget never looks like it.
  return worst == nullptr
             ? "there is no output"
             : cat("the lowest cosine is ", std::floor(worst->cosine * 1e5) / 1e5, ", of ", quote(worst->name));
}

}  // namespace onnxfold
