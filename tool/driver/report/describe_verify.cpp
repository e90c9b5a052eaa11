#include <algorithm>

#include "core/base/text.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

using Outcome = TestCase::Outcome;

std::string whereItDiverges(const Divergence& divergence) {
  return cat("First difference: tensor ", quote(divergence.tensor), ", from ", divergence.op, ' ',
             quote(divergence.node), divergence.detail.empty() ? "" : ": ", divergence.detail);
}

Text outcomeOf(const TensorDifference& output, const VerifyResult& result) {
  if (!output.matches) return {cat("differs", output.note.empty() ? "" : ": ", output.note), Tone::Bad};
  if (!output.note.empty()) return {output.note, Tone::Warning};
  if (output.excess > 0)
    return {cat("within rounding noise", output.noise > 0 ? " of " + significant(output.noise, 2) : ""), Tone::Good};
  // Beside an inner tensor that differs, an output that does not is no good news.
  const bool isClean = result.status == VerifyStatus::Passed && result.innerTensorsDiffering == 0;
  return isClean ? Text("matches", Tone::Good) : Text("within tolerance");
}

/// "the 8 generated tokens agree".
std::string tokensText(const Generation& tokens) {
  const size_t steps = tokens.first.size();
  if (tokens.agrees()) return steps == 1 ? "the generated token agrees" : cat("the ", steps, " generated tokens agree");
  return cat("generated token ", steps, " differs: ", tokens.second.back(), ", not ", tokens.first.back());
}

std::string passedText(const VerifyResult& result) {
  double worst = 0;
  for (const TensorDifference& output : result.outputs) worst = std::max(worst, output.maxRelError);
  const size_t inner = result.innerTensorsCompared;
  const std::string tensors =
      cat(counted(result.outputs.size(), "output"), inner > 0 ? " and " + counted(inner, "inner tensor") : "");
  std::string text = result.isPartial
                         ? cat("No fault found in ", tensors)
                         : cat("Verified: ", tensors, result.outputs.size() + inner == 1 ? " matches" : " match");
  text +=
      cat(" on ", counted(result.samples.size(), "sample"), " (largest relative error ", significant(worst, 2), ")");
  if (result.generation && result.generation->agrees()) text += ", and " + tokensText(*result.generation);
  return cat(text, result.caveats.empty() ? "" : ", but ", join(result.caveats, "; "), ".");
}

std::string sentence(const std::string& text) { return text.ends_with('.') ? text : text + "."; }

}  // namespace

Text verificationVerdict(const VerifyResult& result) {
  if (result.status == VerifyStatus::Passed && result.accuracy && result.accuracy->minCosine)
    return accuracyVerdict(*result.accuracy);
  switch (result.status) {
    case VerifyStatus::Passed: return {passedText(result), result.isPartial ? Tone::Warning : Tone::Good};
    case VerifyStatus::Failed: return {cat("The models differ: ", sentence(result.reason)), Tone::Bad};
    case VerifyStatus::Unsupported: return {cat("Unverified: ", sentence(result.reason)), Tone::Warning};
    case VerifyStatus::Skipped: break;
  }
  return {"Unverified: verification was skipped.", Tone::Warning};
}

void addVerification(Document& document, const VerifyResult& result, bool isDetail) {
  Section& interface = document.add("Interface");
  for (const std::string& sentence : result.interfaceChanges) interface.lines.emplace_back(sentence, Tone::Bad);

  if (result.accuracy) addAccuracy(document, *result.accuracy);
  const bool hasBudget = result.accuracy && result.accuracy->minCosine;
  Section& section = document.add("Verification", "lrrl", {"output", "max abs error", "max rel error", "result"});
  section.isDetail = hasBudget ? !result.generation : isDetail;
  section.briefRows = result.status == VerifyStatus::Passed ? 20 : 0;
  for (const TensorDifference& output : result.outputs) {
    section.table.rows.push_back({output.name, significant(output.maxAbsError, 2), significant(output.maxRelError, 2),
                                  outcomeOf(output, result)});
  }
  if (result.firstDivergence) section.lines.emplace_back(whereItDiverges(*result.firstDivergence), Tone::Bad);
  if (const std::optional<Generation>& tokens = result.generation)
    section.lines.emplace_back(cat("Greedy decoding: ", tokensText(*tokens), "."),
                               tokens->agrees() ? Tone::Good : Tone::Bad);
  for (size_t i = 0; i < result.samples.size(); ++i) {
    section.lines.emplace_back(cat("Sample ", i + 1, " (", result.samples[i], ")"), Tone::Faint);
  }
  if (!result.samples.empty()) {
    section.lines.emplace_back(cat("Run on ", runtimeName(result.backend), " (", result.device, ")."), Tone::Faint);
  }
  for (const std::string& note : result.notes) section.lines.emplace_back(note);
  document.add("Error by layer").errors = result.layerErrors;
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

Document describeVerify(const VerifyResult& result, const std::string& first, const std::string& second) {
  Document document{cat("onnxfold verify ", first, ' ', second), verificationVerdict(result)};
  addVerification(document, result, false);
  if (!result.accuracy && !result.layerErrors.empty() && result.layerErrors.size() <= result.outputs.size()) {
    Section& errors = document.sections.back();
    errors.isDetail = true;
    errors.lines.emplace_back("Only outputs were compared. --metrics measures the loss in each layer.", Tone::Faint);
  }
  addGraph(document, {.graphs = result.graphs, .titles = {first, second}, .verification = &result});
  addVerificationCase(document, result, second, Outcome::Error);
  return document;
}

}  // namespace onnxfold::report
