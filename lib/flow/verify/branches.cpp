#include "flow/verify/branches.h"

#include <algorithm>
#include <set>

namespace onnxfold {
namespace {

std::vector<Node*> ifsOf(const Graph& graph) {
  std::vector<Node*> nodes = allNodes(graph);
  std::erase_if(nodes, [](const Node* node) { return !node->is(Op::If) || node->outputCount() == 0; });
  return nodes;
}

/// The If of the other model with the same result, or the same condition, or at the same place among as many.
const Node* twinOf(const Node& node, const Model& other) {
  const std::vector<Node*> theirs = ifsOf(*other.graph);
  for (const auto nameOf : {+[](const Node* each) { return each->output().name(); },
                            +[](const Node* each) { return each->input(0).name(); }}) {
    if (std::ranges::count(theirs, nameOf(&node), nameOf) == 1)
      return *std::ranges::find(theirs, nameOf(&node), nameOf);
  }
  const Graph* main = node.graph();
  while (main->owner() != nullptr) main = main->owner()->graph();
  const std::vector<Node*> own = ifsOf(*main);
  return own.size() == theirs.size() ? theirs[std::ranges::find(own, &node) - own.begin()] : nullptr;
}

/// "the else branch of If 'x' or 2 more".
std::string oneOf(const Strings& goals) {
  const size_t others = std::set(goals.begin(), goals.end()).size() - 1;
  return cat(goals[0], others > 0 ? cat(" (nor ", others, " more)") : "");
}

}  // namespace

std::optional<std::pair<Steering, Steering>> steerInto(const Graph& branch, const Coverage& coverage,
                                                       const Model& second) {
  std::pair<Steering, Steering> steerings;
  for (const Graph* graph = &branch; graph->owner() != nullptr; graph = graph->owner()->graph()) {
    if (!graph->owner()->is(Op::If) || coverage.isReached(*graph)) continue;
    const Node* twin = twinOf(*graph->owner(), second);
    if (twin == nullptr) return std::nullopt;
    steerings.first.flipped.insert(graph->owner());
    steerings.second.flipped.insert(twin);
  }
  return steerings;
}

std::string reportUnreached(Contestant& first, Contestant& second, VerifyResult& result) {
  Strings missed, forced, ownThresholds, sharedThresholds, twinless;
  for (const auto& [side, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
    if (side->observed() == nullptr && !ifsOf(*side->model().graph).empty()) {
      result.caveats.emplace_back("it is not known which branches the samples took");
      result.isPartial = true;
      return "";
    }
    for (const Coverage::Goal* goal : side->coverage().openGoals()) {
      if (goal->branch == nullptr) {
        if (goal->isData && goal->count == 1)
          (goal->hasTwin ? sharedThresholds : ownThresholds).push_back(describe(*goal));
        continue;
      }
      (goal->isForced ? forced : missed).push_back(describe(*goal));
      if (twinless.empty() && !goal->isForced && twinOf(*goal->node, other->model()) == nullptr)
        twinless.push_back(missed.back());
    }
  }
  if (!missed.empty()) result.caveats.push_back("no sample took " + oneOf(missed));
  if (!forced.empty()) result.caveats.push_back(cat("no sample took ", oneOf(forced), ", which matches when forced"));
  if (!ownThresholds.empty())
    result.caveats.push_back(cat("no sample reached ", oneOf(ownThresholds), ", a threshold that only one model has"));
  if (!sharedThresholds.empty()) result.notes.push_back(cat("No sample reached ", oneOf(sharedThresholds), "."));
  result.isPartial = result.isPartial || !missed.empty();
  return twinless.empty() ? "" : twinless[0];
}

}  // namespace onnxfold
