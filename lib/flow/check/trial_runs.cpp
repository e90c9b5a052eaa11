#include <cmath>

#include "core/infer/infer.h"
#include "flow/check/checks.h"
#include "flow/run/open_model.h"
#include "flow/run/run.h"
#include "io/data/data_file.h"
#include "io/onnx/onnx_library.h"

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

Tolerance toleranceFor(const VerifyOptions& options, const std::string& output) {
  const auto own = options.toleranceByOutput.find(output);
  if (own == options.toleranceByOutput.end()) return options.tolerance;
  return {own->second.rtol ? own->second.rtol : options.tolerance.rtol,
          own->second.atol ? own->second.atol : options.tolerance.atol};
}

void compareTestData(const CheckSubject& subject, const std::vector<Datum>& results, CheckOutcome& outcome) {
  const std::vector<Value*>& outputs = subject.loaded.model.graph->outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& output = *outputs[i];
    const std::filesystem::path file = subject.verify.inputs.testData / cat("output_", i, ".pb");
    if (!std::filesystem::exists(file)) {
      outcome.problems.push_back({"", cat(file.string(), " is missing"), "complete the test data set"});
      continue;
    }
    const TensorDifference difference = compareData(output.name(), readProto(file, declaredKind(output)), results.at(i),
                                                    toleranceFor(subject.verify, output.name()));
    if (difference.matches) continue;
    outcome.problems.push_back({producerOf(output), cat(differenceText(difference), " (expected: ", file.string(), ")"),
                                "if the model is meant to have changed, record the test data again"});
  }
  outcome.detail = "the outputs match the test data";
}

/// Generated inputs may lie outside a model's domain, so they only prove a fault where nothing finite comes out.
void findNaNs(const CheckSubject& subject, const Sample& sample, const std::vector<Datum>& results,
              CheckOutcome& outcome) {
  const std::vector<Value*>& outputs = subject.loaded.model.graph->outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputSummary summary = summarize(outputs[i]->name(), results.at(i));
    if (summary.nonFinite == 0 || summary.values) continue;
    outcome.problems.push_back(
        {producerOf(*outputs[i]),
         cat("the output ", quote(summary.name), " is all NaN or infinite (", sample.label, ")"),
         "if such inputs cannot occur, give real ones with --input, or bounds with --input-range"});
  }
}

/// A model that is new has nothing to be compared with.
bool skipWithoutBaseline(const CheckSubject& subject, CheckOutcome& outcome) {
  if (std::filesystem::exists(subject.baselinePath)) return false;
  outcome.status = CheckStatus::Skipped;
  outcome.detail = cat("there is no ", subject.baselinePath.string());
  return true;
}

}  // namespace

void checkRun(CheckSubject& subject, CheckOutcome& outcome) {
  inferFacts(subject.loaded.model, &onnxSchemas());
  const std::unique_ptr<Runner> runner = openRunner(subject.loaded, subject.verify.runtime);
  const std::vector<Sample> samples = makeSamples(subject.loaded.model, subject.verify.inputs);
  outcome.detail = samples.size() == 1 ? samples[0].label : cat(samples.size(), " samples");
  for (const Sample& sample : samples) {
    const std::vector<Datum> results = runner->run(sample.feed);
    if (subject.verify.inputs.testData.empty()) {
      findNaNs(subject, sample, results, outcome);
    } else {
      compareTestData(subject, results, outcome);
    }
  }
  for (const Fallback& node : runner->fallbacks()) {
    outcome.detail += cat("; ", node.op, ' ', quote(node.node), " ran on the CPU: ", node.reason);
  }
}

void checkBaseline(CheckSubject& subject, CheckOutcome& outcome) {
  if (skipWithoutBaseline(subject, outcome)) return;
  LoadedModel baseline = loadModel(subject.baselinePath);
  const VerifyResult result = verify(baseline, subject.loaded, subject.verify);
  outcome.detail = "the same interface and outputs as " + subject.baselinePath.string();
  if (result.status == VerifyStatus::Passed) return;
  if (result.status != VerifyStatus::Failed) unsupported("it cannot be compared with the baseline: ", result.reason);

  const std::string remedy = "if the change is meant, update the baseline; 'onnxfold diff' shows what changed";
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
  LoadedModel baseline = loadModel(subject.baselinePath);
  BenchOptions options = subject.options.bench;
  options.inputs = subject.verify.inputs;
  options.runtime = subject.verify.runtime;
  options.maxSlowdown = subject.options.gates.maxSlowdown;
  const BenchResult& result = subject.latency.emplace(bench({&baseline, &subject.loaded}, options));
  const double change = 100 / result.measurements[0].speedup->ratio - 100;
  outcome.detail = cat(rounded(std::abs(change)), change > 0 ? "% above" : "% below", " the baseline's on ",
                       result.measurements[0].backend, "; the budget is ", *options.maxSlowdown, "% above");
  if (!result.overBudget) return;
  outcome.problems.push_back({"", "the latency is " + outcome.detail,
                              "'onnxfold bench BASELINE MODEL --report latency.html' shows which layers got slower"});
}

}  // namespace onnxfold
