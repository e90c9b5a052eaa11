#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "flow/report/describe.h"
#include "flow/report/numbers.h"
#include "flow/report/sections.h"

namespace onnxfold::report {
namespace {

using Outcome = TestCase::Outcome;

Text change(double before, double after, bool asShare) {
  const double amount = std::abs(after - before);
  if (amount == 0 || (asShare && amount < before * 0.0005)) return "";
  const std::string text = asShare && before > 0 ? percent(amount / before) : fixed(amount, 0);
  return after < before ? Text("-" + text, Tone::Good) : Text("+" + text);
}

/// "Pad 'pad1', Conv 'stem'".
std::string listNodes(const std::vector<NodeRecord>& nodes) {
  constexpr size_t kMost = 6;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(nodes.size(), kMost); ++i) {
    const NodeRecord& node = nodes[i];
    parts.push_back(cat(node.op, ' ', quote(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name)));
  }
  if (nodes.size() > kMost) parts.push_back(cat(nodes.size() - kMost, " more"));
  return parts.empty() ? "no node" : join(parts, ", ");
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
    const bool touchesNodes = !rewrite.removed.empty() || !rewrite.added.empty();
    rewrites.table.rows.push_back(
        {rewrite.pass, touchesNodes ? cat(listNodes(rewrite.removed), " -> ", listNodes(rewrite.added)) : rewrite.key});
  }
  Section& misses =
      document.add(cat("Near misses (", journal.nearMisses.size(), ")"), "lll", {"pass", "node", "why it stays"});
  misses.isDetail = !shown;
  for (const NearMiss& miss : journal.nearMisses) {
    misses.table.rows.push_back({miss.pass, cat(miss.op, ' ', quote(miss.node)), miss.reason});
  }
}

void addRejected(Document& document, const std::vector<RejectedRewrite>& rejected) {
  if (rejected.empty()) return;
  Section& section = document.add("Left out, since they changed the results", "lll", {"pass", "rewrite", "difference"});
  for (const RejectedRewrite& each : rejected) {
    section.table.rows.push_back({{each.pass, Tone::Warning}, each.key, each.reason});
  }
}

std::string whereItDiverges(const Divergence& divergence) {
  return cat("First difference: tensor ", quote(divergence.tensor), ", from ", divergence.op, ' ',
             quote(divergence.node), divergence.detail.empty() ? "" : ": ", divergence.detail);
}

void addVerification(Document& document, const VerifyResult& result, bool isDetail) {
  Section& interface = document.add("Interface");
  for (const std::string& sentence : result.interfaceChanges) interface.lines.emplace_back(sentence, Tone::Bad);

  Section& section = document.add("Verification", "lrrl", {"output", "max abs error", "max rel error", "result"});
  section.isDetail = isDetail;
  section.briefRows = result.status == VerifyStatus::Passed ? 20 : 0;
  for (const TensorDifference& output : result.outputs) {
    const Text outcome(cat(output.matches ? "matches" : "differs", output.note.empty() ? "" : ": ", output.note),
                       output.matches ? Tone::Good : Tone::Bad);
    section.table.rows.push_back(
        {output.name, significant(output.maxAbsError, 2), significant(output.maxRelError, 2), outcome});
  }
  if (result.firstDivergence) section.lines.emplace_back(whereItDiverges(*result.firstDivergence), Tone::Bad);
  for (size_t i = 0; i < result.samples.size(); ++i) {
    section.lines.emplace_back(cat("Sample ", i + 1, " (", result.samples[i], ")"), Tone::Faint);
  }
  if (!result.samples.empty()) {
    section.lines.emplace_back(cat("Run on ", runtimeName(result.backend), " (", result.device, ")."), Tone::Faint);
  }
  for (const std::string& note : result.notes) section.lines.emplace_back(note);
}

/// "1 output and 52 inner tensors match on 2 samples (largest relative error 3e-07)".
std::string whatMatches(const VerifyResult& result) {
  if (!result.bypassedOperators.empty()) {
    return cat("the regions around ", join(result.bypassedOperators, ", "), ", which cannot run here, match");
  }
  double worst = 0;
  for (const TensorDifference& output : result.outputs) worst = std::max(worst, output.maxRelError);
  const size_t inner = result.innerTensorsCompared;
  return cat(counted(result.outputs.size(), "output"), inner > 0 ? " and " + counted(inner, "inner tensor") : "",
             result.outputs.size() + inner == 1 ? " matches on " : " match on ",
             counted(result.samples.size(), "sample"), " (largest relative error ", significant(worst, 2), ")");
}

std::string sentence(const std::string& text) { return text.ends_with('.') ? text : text + "."; }

Text verificationVerdict(const VerifyResult& result) {
  switch (result.status) {
    case VerifyStatus::Passed: return {cat("Verified: ", whatMatches(result), "."), Tone::Good};
    case VerifyStatus::Failed: return {cat("The models differ: ", sentence(result.reason)), Tone::Bad};
    case VerifyStatus::Unsupported: return {cat("Unverified: ", sentence(result.reason)), Tone::Warning};
    case VerifyStatus::Skipped: break;
  }
  return {"Unverified: verification was skipped.", Tone::Warning};
}

void addVerificationCase(Document& document, const VerifyResult& result, const std::string& suite,
                         Outcome unsupported) {
  TestCase test{suite, "verification", Outcome::Passed, {verificationVerdict(result).text}, result.ms};
  if (result.status == VerifyStatus::Failed) test.outcome = Outcome::Failed;
  if (result.status == VerifyStatus::Skipped) test.outcome = Outcome::Skipped;
  if (result.status == VerifyStatus::Unsupported) test.outcome = unsupported;
  test.messages.insert(test.messages.end(), result.interfaceChanges.begin(), result.interfaceChanges.end());
  if (result.firstDivergence) test.messages.push_back(whereItDiverges(*result.firstDivergence));
  document.cases.push_back(std::move(test));
}

std::string whatWasWritten(const OptimizeResult& result) {
  if (result.verification.status == VerifyStatus::Failed) return "Wrote nothing.";
  const std::string nodes = cat(result.before.nodes, " -> ", counted(result.after.nodes, "node"));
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
}

Document describeOptimize(const OptimizeResult& result, const BenchResult* latency, bool explain) {
  Document document{"onnxfold optimize " + result.input, verificationVerdict(result.verification)};
  const bool failed = result.verification.status == VerifyStatus::Failed;
  const Text outcome = document.verdict;
  document.verdict = {whatWasWritten(result), outcome.tone};
  if (failed) document.verdict.text += " " + outcome.text;
  if (!failed) document.findings.push_back(outcome);
  addCounts(document, result.before, result.after);
  addRejected(document, result.rejected);
  addVerificationCase(document, result.verification, result.input, Outcome::Skipped);
  if (latency) {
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

Document describeVerify(const VerifyResult& result, const std::string& first, const std::string& second) {
  Document document{cat("onnxfold verify ", first, ' ', second), verificationVerdict(result)};
  addVerification(document, result, false);
  addVerificationCase(document, result, second, Outcome::Error);
  return document;
}

}  // namespace onnxfold::report
