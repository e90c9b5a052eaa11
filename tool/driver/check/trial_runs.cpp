#include <cmath>

#include "core/infer/infer.h"
#include "io/data/data_file.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/check/checks.h"
#include "tool/driver/check/remedies.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/run/retries.h"
#include "tool/driver/run/run.h"
#include "tool/driver/verify/accuracy.h"
#include "tool/driver/verify/noise_meter.h"

namespace onnxfold {
namespace {

/// To three digits, for a number that is finite and not negative.
double rounded(double value) {
  const double unit = value > 1e-300 ? std::pow(10.0, 2 - std::floor(std::log10(value))) : 1;
  return std::round(value * unit) / unit;
}

std::string differenceText(const TensorDifference& difference) {
  const std::string size =
      std::isfinite(difference.maxAbsError) ? cat(" by up to ", rounded(difference.maxAbsError)) : "";
  return cat("the output ", quote(difference.name), " differs", size, difference.note.empty() ? "" : ": ",
             difference.note);
}

std::string producerOf(const Value& value) { return value.producer() ? value.producer()->describe() : ""; }

void compareTestData(const CheckSubject& subject, const Sample& sample, const std::vector<Datum>& results,
                     CheckOutcome& outcome) {
  const std::vector<Value*>& outputs = subject.loaded.model.graph->outputs();
  const auto fileOf = [&](size_t index) { return subject.verify.inputs.testData / cat("output_", index, ".pb"); };
  std::vector<Datum> expected = results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (std::filesystem::exists(fileOf(i))) {
      expected[i] = readProto(fileOf(i), declaredKind(*outputs[i]));
    } else {
      outcome.problems.push_back({"", cat(fileOf(i).string(), " is missing"), "complete the test data set"});
    }
  }
  VerifyOptions options = subject.verify;
  options.runtime.schemas = &onnxSchemas();
  const std::vector<TensorDifference> differences =
      compareOutputs(subject.loaded.model, options, sample.feed, expected, results);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (differences[i].matches) continue;
    outcome.problems.push_back({producerOf(*outputs[i]),
                                cat(differenceText(differences[i]), " (expected: ", fileOf(i).string(), ")"),
                                "if the model is meant to have changed, record the test data again"});
  }
  outcome.detail = "the outputs match the test data";
}

/// Generated inputs may lie outside a model's domain, so they only prove a fault where nothing finite comes out.
std::vector<Problem> findNaNs(const CheckSubject& subject, const Sample& sample, const std::vector<Datum>& results) {
  std::vector<Problem> problems;
  const std::vector<Value*>& outputs = subject.loaded.model.graph->outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputSummary summary = summarize(outputs[i]->name(), results.at(i));
    if (summary.nonFinite == 0 || summary.values) continue;
    problems.push_back({producerOf(*outputs[i]),
                        cat("the output ", quote(summary.name), " is all NaN or infinite (", sample.label, ")"),
                        "if such inputs cannot occur, give real ones with --input, or bounds with --input-range"});
  }
  return problems;
}

/// A model need not take every size and value, so it passes on the first generated sample that it does take.
void runGenerated(const CheckSubject& subject, Runner& runner, CheckOutcome& outcome) {
  const SampleGenerator generator(subject.loaded.model, subject.verify.inputs);
  Retries retries(generator);
  // Sizes that the user asked for are not ours to change.
  const int attempts = subject.verify.inputs.shapes.empty() ? kAttempts : 1;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    std::vector<Datum> results;
    const std::optional<Sample> sample = retries.offer({.attempt = attempt}, [&](const Sample& offered) {
      results = runner.run(offered.feed);
      return runner.peakBytes();
    });
    if (!sample) continue;
    std::vector<Problem> problems = findNaNs(subject, *sample, results);
    if (!problems.empty() && !outcome.problems.empty()) continue;
    outcome.detail = sample->label;
    outcome.problems = std::move(problems);
    if (outcome.problems.empty()) return;
  }
  if (outcome.problems.empty()) throw Error(*retries.refusal());
}

/// A model that is new has nothing to be compared with.
bool skipWithoutBaseline(const CheckSubject& subject, CheckOutcome& outcome) {
  if (isPresent(subject.baseline)) return false;
  outcome.status = CheckStatus::Skipped;
  outcome.detail = cat("there is no ", subject.baseline.path.string());
  return true;
}

}  // namespace

void checkRun(CheckSubject& subject, CheckOutcome& outcome) {
  inferFacts(subject.loaded.model, &onnxSchemas());
  const std::unique_ptr<Runner> runner = openRunner(subject.loaded, subject.verify.runtime);
  const InputOptions& inputs = subject.verify.inputs;
  const Samples samples = inputs.hasSamples() ? makeSamples(subject.loaded.model, inputs) : Samples();
  if (samples.empty()) runGenerated(subject, *runner, outcome);
  if (!samples.empty()) outcome.detail = samples.size() == 1 ? samples[0]().label : cat(samples.size(), " samples");
  for (const auto& load : samples) {
    const Sample sample = load();
    const std::vector<Datum> results = runner->run(sample.feed);
    if (inputs.testData.empty()) {
      std::ranges::move(findNaNs(subject, sample, results), std::back_inserter(outcome.problems));
    } else {
      compareTestData(subject, sample, results, outcome);
    }
  }
  for (const Fallback& node : runner->fallbacks()) {
    outcome.detail += cat("; ", node.op, ' ', quote(node.node), " ran on the CPU: ", node.reason);
  }
}

void checkBaseline(CheckSubject& subject, CheckOutcome& outcome) {
  if (skipWithoutBaseline(subject, outcome)) return;
  LoadedModel baseline = loadModel(subject.baseline);
  VerifyOptions options = subject.verify;
  options.keepsOutputs = true;
  const VerifyResult result = verifyLoaded(baseline, subject.loaded, options);
  outcome.detail = result.caveats.empty() ? "the same interface and outputs as " + subject.baseline.path.string()
                                          : cat("no fault found beside ", subject.baseline.path.string(), ", but ",
                                                join(result.caveats, "; "));
  if (result.accuracy)
    outcome.detail = cat("beside ", subject.baseline.path.string(), ", ", describeWorst(*result.accuracy));
  if (result.status == VerifyStatus::Passed) return;
  if (result.status != VerifyStatus::Failed) unsupported("it cannot be compared with the baseline: ", result.reason);

  const std::string remedy =
      result.accuracy
          ? cat("to see where the accuracy is lost, run: ", comparisonCommand("verify", subject), " --metrics")
          : "if the change is meant, update the baseline; to see what changed, run: " +
                comparisonCommand("diff", subject);
  for (const std::string& change : result.interfaceChanges) outcome.problems.push_back({"", change, remedy});
  for (const TensorDifference& output : result.outputs) {
    if (!output.matches) outcome.problems.push_back({"", differenceText(output), remedy});
  }
  if (const std::optional<Divergence>& first = result.firstDivergence) {
    outcome.problems.push_back({cat(first->op, ' ', quote(first->node)),
                                cat("the first tensor that differs is ", quote(first->tensor)), remedy});
  }
  if (outcome.problems.empty()) outcome.problems.push_back({"", result.reason, remedy});
}

void checkLatency(CheckSubject& subject, CheckOutcome& outcome) {
  if (skipWithoutBaseline(subject, outcome)) return;
  LoadedModel baseline = loadModel(subject.baseline);
  BenchOptions options = subject.options.bench;
  options.inputs = subject.verify.inputs;
  options.runtime = subject.verify.runtime;
  options.maxSlowdown = subject.options.gates.maxSlowdown;
  const BenchResult& result = subject.latency.emplace(benchLoaded({&baseline, &subject.loaded}, options));
  const double change = 100 / result.measurements[0].speedup->ratio - 100;
  outcome.detail = cat(rounded(std::abs(change)), change > 0 ? "% above" : "% below", " the baseline's on ",
                       result.measurements[0].backend, "; the budget is ", *options.maxSlowdown, "% above");
  if (const ModelTiming* wrong = result.wrongModel())
    unsupported("the timed kernels gave wrong outputs for ", wrong->path, ": ", wrong->outputs.detail);
  if (!result.overBudget) return;
  outcome.problems.push_back(
      {"", "the latency is " + outcome.detail,
       cat("to see which layers got slower, run: ", comparisonCommand("bench", subject), " --report latency.html")});
}

}  // namespace onnxfold
