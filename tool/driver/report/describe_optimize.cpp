#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

Text change(double before, double after, bool asShare) {
  const double amount = std::abs(after - before);
  if (amount == 0 || (asShare && amount < before * 0.0005)) return "";
  const std::string text = asShare && before > 0 ? percent(amount / before) : fixed(amount, 0);
  return after < before ? Text("-" + text, Tone::Good) : Text("+" + text);
}

/// "Pad 'pad1', Conv 'stem'".
std::string listNodes(const std::vector<NodeRecord>& nodes) {
  constexpr size_t kMaxShown = 6;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(nodes.size(), kMaxShown); ++i) {
    const NodeRecord& node = nodes[i];
    parts.push_back(cat(node.op, ' ', quote(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name)));
  }
  if (nodes.size() > kMaxShown) parts.push_back(cat(nodes.size() - kMaxShown, " more"));
  return parts.empty() ? "no node" : join(parts, ", ");
}

std::string rewriteText(const RewriteRecord& rewrite) {
  if (rewrite.removed.empty() && rewrite.added.empty()) return rewrite.key;
  return cat(listNodes(rewrite.removed), " -> ", listNodes(rewrite.added));
}

void addPasses(Document& document, const Journal& journal) {
  Section& section = document.add("Passes", "lrr", {"pass", "rewrites", "time"});
  section.isDetail = true;
  for (const PassCount& pass : journal.passes) {
    if (pass.rewrites > 0) section.table.rows.push_back({pass.name, cat(pass.rewrites), duration(pass.ms)});
  }
}

void addExplanation(Document& document, const Journal& journal, bool shown) {
  Section& rewrites = document.add(cat("Rewrites (", journal.rewrites.size(), ")"), "ll", {"pass", "rewrite"});
  rewrites.isDetail = !shown;
  rewrites.drawings = journal.rewrites;
  for (const RewriteRecord& rewrite : journal.rewrites) {
    rewrites.table.rows.push_back({rewrite.pass, rewriteText(rewrite)});
  }
  Section& misses =
      document.add(cat("Near misses (", journal.nearMisses.size(), ")"), "lll", {"pass", "node", "why it stays"});
  misses.isDetail = !shown;
  for (const NearMiss& miss : journal.nearMisses) {
    misses.table.rows.push_back({miss.pass, cat(miss.op, ' ', quote(miss.node)), miss.reason});
    misses.table.rows.back()[1].node = miss.node;
  }
}

void addRejected(Document& document, const std::vector<RejectedRewrite>& rejected) {
  if (rejected.empty()) return;
  Section& section = document.add("Left out, since they changed the results", "lll", {"pass", "rewrite", "difference"});
  for (const RejectedRewrite& each : rejected) {
    section.table.rows.push_back({{each.pass, Tone::Warning}, each.key, each.reason});
  }
}

void addChoices(Document& document, const MeasuredChoices& measured) {
  Section& section =
      document.add(cat("Choices, timed on ", measured.backend, " with ", counted(measured.threads, "thread")), "lrrl",
                   {"pass", "on", "off", "kept"});
  for (const MeasuredChoice& choice : measured.choices) {
    const Text kept(cat(choice.isOn ? "on" : "off", choice.isChanged ? ", unlike the target" : ""),
                    choice.isChanged ? Tone::Good : Tone::Plain);
    section.table.rows.push_back({choice.pass, duration(choice.onMs), duration(choice.offMs), kept});
  }
  section.lines.emplace_back(
      measured.choices.empty() ? "No choice applies to this model." : "Sample: " + measured.sample, Tone::Faint);
  if (!measured.untimed.empty())
    section.lines.emplace_back("No time was left for " + join(measured.untimed, ", "), Tone::Faint);
}

std::string whatWasWritten(const OptimizeResult& result) {
  if (result.verification.status == VerifyStatus::Failed) return "Wrote nothing.";
  const std::string nodes = result.quantization
                                ? cat(formatBytes(result.before.bytes), " -> ", formatBytes(result.after.bytes))
                                : cat(result.before.nodes, " -> ", counted(result.after.nodes, "node"));
  if (!result.serialized.empty()) return cat("Made in memory: ", nodes, ".");
  return result.files.empty() ? cat("Dry run: ", nodes, ".")
                              : cat("Wrote ", join(result.files, " and "), ": ", nodes, ".");
}

}  // namespace

void addCounts(Document& document, const ModelCounts& before, const ModelCounts& after) {
  struct Entry {
    std::string op;
    double before = 0, after = 0;
  };
  std::map<std::string, Entry> byName;
  for (const auto& [op, count] : before.ops) byName[op].before = static_cast<double>(count);
  for (const auto& [op, count] : after.ops) byName[op].after = static_cast<double>(count);
  std::vector<Entry> entries;
  double most = 1;
  for (const auto& [op, entry] : byName) {
    entries.push_back({op, entry.before, entry.after});
    most = std::max({most, entry.before, entry.after});
  }
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(std::abs(a.after - a.before), a.after) > std::pair(std::abs(b.after - b.before), b.after);
  });

  std::vector<Row>& rows = document.add("Operators", "lrrr", {"", "before", "after", "change"}).table.rows;
  for (const Entry& entry : entries) {
    rows.push_back({entry.op, fixed(entry.before, 0), fixed(entry.after, 0), change(entry.before, entry.after, false)});
    rows.back()[1].bar = entry.before / most;
    rows.back()[2].bar = entry.after / most;
  }
  rows.push_back({"all nodes", cat(before.nodes), cat(after.nodes), change(before.nodes, after.nodes, true)});
  rows.push_back(
      {"size", formatBytes(before.bytes), formatBytes(after.bytes), change(before.bytes, after.bytes, true)});
  if (before.flops > 0 && after.flops)
    rows.push_back({"FLOPs", metric(*before.flops), metric(*after.flops), change(*before.flops, *after.flops, true)});
}

Document describeOptimize(const OptimizeResult& result, bool explain) {
  Document document{"onnxfold optimize " + result.input, verificationVerdict(result.verification)};
  const bool failed = result.verification.status == VerifyStatus::Failed;
  const Text outcome = document.verdict;
  document.verdict = {whatWasWritten(result), outcome.tone};
  if (failed) document.verdict.text += " " + outcome.text;
  if (!failed) document.findings.push_back(outcome);
  addGraph(document, {result.graphs,
                      {"before", "after"},
                      &result.journal,
                      &result.verification,
                      result.latency ? &*result.latency : nullptr,
                      result.quantization ? &*result.quantization : nullptr});
  if (result.quantization) {
    document.title = "onnxfold quantize " + result.input;
    if (failed) document.verdict.text = cat("Wrote nothing: ", result.verification.reason, ".");
    if (!failed) document.findings.push_back(speedFinding(*result.quantization));
    addQuantization(document, *result.quantization);
  }
  if (result.after.bytes > 0) addCounts(document, result.before, result.after);
  if (result.quantization && result.after.bytes > 0) document.sections.back().isDetail = true;
  if (result.before.flops > 0 && !result.flopsAt.empty()) {
    constexpr size_t kMaxLength = 100;
    const std::string& at = result.flopsAt;
    const size_t end = at.find("], ", kMaxLength);
    document.sections.back().lines.emplace_back(
        cat("FLOPs at ", end != std::string::npos ? at.substr(0, end + 3) + "..." : at), Tone::Faint);
  }
  if (result.measured) addChoices(document, *result.measured);
  addRejected(document, result.rejected);
  addVerificationCase(document, result.verification, result.input, TestCase::Outcome::Skipped);
  if (const std::optional<BenchResult>& latency = result.latency) {
    TestCase test{result.input, "latency"};
    for (const Text& finding : latencyFindings(*latency))
      test.messages.push_back(document.findings.emplace_back(finding).text);
    document.cases.push_back(std::move(test));
    addLatency(document, *latency, false);
  }
  addVerification(document, result.verification, !failed);
  addPasses(document, result.journal);
  addExplanation(document, result.journal, explain);
  Section& hints = document.add("Hints");
  hints.isDetail = true;
  hints.lines.assign(result.hints.begin(), result.hints.end());
  return document;
}

}  // namespace onnxfold::report
