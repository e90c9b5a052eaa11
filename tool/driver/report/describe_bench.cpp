#include <algorithm>

#include "core/base/text.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

Text speedupText(const Speedup& speedup) {
  const std::string ratio = fixed(speedup.ratio, 2) + "x";
  if (!speedup.interval) return {cat("too few runs to tell (", ratio, "; an interval needs 6)"), Tone::Warning};
  const std::string interval =
      cat("95% interval ", fixed(speedup.interval->low, 2), "x to ", fixed(speedup.interval->high, 2), "x");
  switch (speedup.verdict) {
    case Speedup::Verdict::Faster: return {cat("faster, ", ratio, " the speed (", interval, ")"), Tone::Good};
    case Speedup::Verdict::Slower: return {cat("slower, ", ratio, " the speed (", interval, ")"), Tone::Warning};
    default: return cat("no measurable change (", ratio, ", ", interval, ")");
  }
}

Text outputsText(const ModelTiming& model) {
  const OutputCheck& check = model.outputs;
  const std::string subject = cat("The outputs of ", model.path);
  if (check.status == OutputCheck::Status::Skipped)
    return {cat(subject, " were not checked: ", check.detail, "."), Tone::Faint};
  if (check.status == OutputCheck::Status::Failed)
    return {cat(subject, " differ from those of ", check.reference, " in ", check.detail, "."), Tone::Bad};
  return {cat(subject, " agree with ", check.reference, " (largest relative error ", significant(check.maxRelError, 2),
              ")."),
          Tone::Faint};
}

void addMeasurement(Document& document, const Measurement& measurement) {
  const std::string runtime = runtimeName(measurement.backend);
  const std::string setting = measurement.device.starts_with(runtime) ? measurement.device + " ("
                                                                      : cat(runtime, " (", measurement.device, ", ");
  Section& section = document.add(cat("Latency on ", setting, counted(measurement.threads, "thread"), ")"), "lrrrrrr",
                                  {"model", "median", "p90", "min", "runs", "prepare", "memory"});
  for (const ModelTiming& model : measurement.models) {
    section.table.rows.push_back({model.path, duration(model.medianMs), duration(model.p90Ms), duration(model.minMs),
                                  cat(model.runsMs.size()), duration(model.prepareMs),
                                  model.peakBytes > 0 ? formatBytes(model.peakBytes) : "-"});
    section.distributions.push_back({model.path, model.runsMs});
    if (model.tokenMs)
      section.lines.emplace_back(
          cat("After that prompt, a token of ", model.path, " takes ", duration(*model.tokenMs), "."));
    section.lines.push_back(outputsText(model));
  }
  if (!measurement.steady) {
    section.lines.emplace_back(
        "Time ran out before the figure was steady: the machine is busy, or --max-time is short.", Tone::Faint);
  }
}

/// The user's runtime first: a gain on ours may be none there.
std::vector<const Measurement*> byRelevance(const BenchResult& result) {
  std::vector<const Measurement*> measurements;
  measurements.reserve(result.measurements.size());
  for (const Measurement& each : result.measurements) measurements.push_back(&each);
  std::ranges::stable_partition(measurements, [](const Measurement* each) { return each->backend == "onnxruntime"; });
  return measurements;
}

}  // namespace

std::string runtimeName(const std::string& backend) {
  return backend == "onnxruntime" ? "ONNX Runtime" : cat("onnxfold's ", backend, " backend");
}

std::vector<Text> latencyFindings(const BenchResult& result) {
  std::vector<Text> findings;
  for (const Measurement* each : byRelevance(result)) {
    const ModelTiming& model = each->models[0];
    const Text figure = each->speedup ? speedupText(*each->speedup)
                                      : Text(duration(model.tokenMs.value_or(model.medianMs)) + " in the median");
    findings.emplace_back(
        cat("On ", runtimeName(each->backend), model.tokenMs ? ", per token: " : ": ", figure.text, "."), figure.tone);
  }
  if (const ModelTiming* wrong = result.wrongModel())
    findings.emplace_back(
        cat("The timed kernels gave wrong outputs for ", wrong->path, ", so these figures do not count."), Tone::Bad);
  return findings;
}

void addFallbacks(Document& document, const std::vector<Fallback>& fallbacks, const std::string& model) {
  Section& section = document.add(cat("Nodes of ", model, " that ran on the CPU"), "lll", {"node", "operator", "why"});
  section.briefRows = 20;
  for (const Fallback& each : fallbacks)
    section.table.rows.push_back({each.node, {each.op, Tone::Warning}, each.reason});
}

void addLatency(Document& document, const BenchResult& result, bool profile) {
  for (const Measurement* measurement : byRelevance(result)) addMeasurement(document, *measurement);
  std::vector<Text>& lines = document.sections.back().lines;
  lines.emplace_back(cat("CPU: ", result.cpu, ". Sample (", result.sample, ")."), Tone::Faint);
  for (const std::string& note : result.notes) lines.emplace_back(note, Tone::Warning);
  const Measurement& first = result.measurements.front();
  if (first.speedup && result.measurements.back().backend != "onnxruntime") {
    lines.emplace_back(
        "Not measured on ONNX Runtime. It makes many rewrites itself as it loads a model, so a gain here may be none "
        "there.",
        Tone::Faint);
  }
  for (const ModelTiming& model : first.models) addFallbacks(document, model.fallbacks, model.path);
  addProfile(document, first, profile);
}

Document describeBench(const BenchResult& result, bool profile) {
  const Measurement& first = result.measurements.front();
  Document document{"onnxfold bench"};
  for (const ModelTiming& model : first.models) document.title += " " + model.path;
  const std::string& last = first.models.back().path;
  document.findings = latencyFindings(result);
  document.verdict = first.speedup ? cat(last, " against ", first.models[0].path, ":") : last + ":";
  if (result.maxSlowdown) {
    document.verdict = {
        cat(last, result.overBudget ? " is" : " is not significantly", " more than ", significant(*result.maxSlowdown),
            "% slower than ", first.models[0].path, " on ", runtimeName(first.backend), "."),
        result.overBudget ? Tone::Bad : Tone::Good};
  }
  addLatency(document, result, profile);
  addGraph(document, {.graphs = result.graphs, .titles = {first.models[0].path, last}, .latency = &result});
  TestCase test{
      last,
      "latency",
      result.overBudget || result.wrongModel() != nullptr ? TestCase::Outcome::Failed : TestCase::Outcome::Passed,
      {document.verdict.text}};
  for (const Text& finding : document.findings) test.messages.push_back(finding.text);
  document.cases.push_back(std::move(test));
  return document;
}

}  // namespace onnxfold::report
