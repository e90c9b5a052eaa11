#include "tool/driver/verify/branches.h"

#include <algorithm>
#include <set>

namespace onnxfold {
namespace {

/// "the else branch of If 'x' (nor 2 more)". Both models may have the same one.
std::string oneOf(const Strings& goals) {
  const size_t others = std::set(goals.begin(), goals.end()).size() - 1;
  return cat(goals[0], others > 0 ? cat(" (nor ", others, " more)") : "");
}

}  // namespace

std::optional<std::pair<RunOverrides, RunOverrides>> overridesToEnter(const Graph& branch, ComparedModel& first) {
  std::pair<RunOverrides, RunOverrides> overrides;
  for (const Graph* graph = &branch; graph->owner() != nullptr; graph = graph->owner()->graph()) {
    if (!graph->owner()->is(Op::If) || first.coverage().isReached(*graph)) continue;
    const Node* counterpart = first.counterpartOf(*graph->owner());
    if (counterpart == nullptr) return std::nullopt;
    overrides.first.flipped.insert(graph->owner());
    overrides.second.flipped.insert(counterpart);
  }
  return overrides;
}

std::string reportUnreached(Comparison& comparison, VerifyResult& result) {
  Strings missed, forced, ownThresholds, sharedThresholds, moved;
  std::string unlike;
  bool isBlind = false;
  for (ComparedModel* side : {&comparison.first(), &comparison.second()}) {
    isBlind = isBlind || (side->observed() == nullptr && !side->coverage().empty());
    for (const Coverage::Goal* goal :
         side->observed() != nullptr ? side->coverage().openGoals() : std::vector<Coverage::Goal*>()) {
      if (goal->branch == nullptr) {
        if (goal->isData && goal->count == 1)
          (goal->hasCounterpart ? sharedThresholds : ownThresholds).push_back(describe(*goal));
        continue;
      }
      (goal->isForced ? forced : missed).push_back(describe(*goal));
      if (unlike.empty() && !goal->isForced && side->counterpartOf(*goal->node) == nullptr)
        unlike = cat("no sample took ", missed.back(), ", which only one of the models has");
    }
  }
  for (const Node* node : comparison.movedThresholds())
    moved.push_back("the two limits that the models give " + node->describe());
  const size_t known = result.caveats.size();
  if (isBlind) result.caveats.emplace_back("it is not known which branches and thresholds the samples reached");
  if (!missed.empty()) result.caveats.push_back("no sample took " + oneOf(missed));
  if (!forced.empty())
    result.caveats.push_back(cat("no sample took ", oneOf(forced), ", where the models agree when forced"));
  if (!ownThresholds.empty())
    result.caveats.push_back(cat("no sample reached ", oneOf(ownThresholds), ", a threshold that only one model has"));
  if (!moved.empty()) unlike = result.caveats.emplace_back("no sample fell between " + oneOf(moved));
  if (!sharedThresholds.empty()) result.notes.push_back(cat("No sample reached ", oneOf(sharedThresholds), "."));
  result.isPartial = result.isPartial || result.caveats.size() > known;
  return unlike;
}

}  // namespace onnxfold
