#include "tool/driver/verify/coverage.h"

#include <algorithm>
#include <utility>

#include "core/ops/control_params.h"
#include "tool/driver/run/scan_elements.h"
#include "tool/driver/verify/magnitude.h"
#include "tool/driver/verify/thresholds.h"

namespace onnxfold {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// One selected box says nothing about which ones are suppressed. Each is a row of three numbers.
constexpr int64_t kSeveralBoxes = 8;

}  // namespace

Coverage::Coverage(const Model& model, const Model& other) {
  addGraph(*model.graph, unmatchedThresholds(model, other), dataValues(*model.graph));
}

void Coverage::addGraph(const Graph& graph, const NodeSet& unmatched, const ValueSet& data) {
  for (const Node* node : graph.hasRefusedNode ? std::vector<Node*>() : graph.nodes()) {
    if (node->outputCount() == 0) continue;
    const bool isData = data.contains(node->is(Op::If) ? &node->input(0) : &node->output());
    const Goal pattern{.node = node, .isData = isData, .hasCounterpart = !unmatched.contains(node)};
    if (node->is(Op::If)) {
      const auto params = read<BranchParams>(*node);
      const std::optional<Ints> known = node->input(0).facts().ints();
      for (const Graph* branch : {params.whenTrue, params.whenFalse}) {
        if (branch->hasRefusedNode ||
            (known && known->size() == 1 && (known->front() != 0) != (branch == params.whenTrue)))
          continue;
        byBranch_[branch] = goals_.size();
        goals_.emplace_back(pattern).branch = branch;
        addGraph(*branch, unmatched, data);
      }
      continue;
    }
    for (const Graph* body : node->subgraphs()) addGraph(*body, unmatched, data);
    if (isComparison(*node) && !node->output().facts().ints()) {
      if (isData || node->output().facts().staticShape()) addSides(*node, node->output(), 0.5, pattern);
    } else if (isData && selects(*node)) {
      addSides(*node, node->output(), -kInfinity, pattern);
      Goal several = pattern;
      several.count = kSeveralBoxes * 3;
      if (node->is(Op::NonMaxSuppression)) addSides(*node, node->output(), -kInfinity, several);
    } else if (isData && !pattern.hasCounterpart) {
      const Thresholds thresholds = thresholdsOf(*node);
      for (const double bound : thresholds.values) {
        if (thresholds.input) addSides(*node, node->input(*thresholds.input), bound, pattern);
      }
    }
  }
}

void Coverage::addSides(const Node& node, const Value& value, double bound, Goal pattern) {
  // Where the operand's range rules a comparison's result out, no sample need try.
  const Thresholds thresholds = thresholdsOf(node);
  if (isComparison(node) && !thresholds.values.empty()) {
    const Range& range = node.input(*thresholds.input).facts().range;
    if (thresholds.values[0] < range.low || thresholds.values[0] > range.high) return;
  }
  for (const bool isAbove : {true, false}) {
    if (isAbove ? value.facts().range.high <= bound : value.facts().range.low >= bound) continue;
    byValue_.emplace(&value, goals_.size());
    pattern.value = &value;
    pattern.bound = bound;
    pattern.isAbove = isAbove;
    goals_.push_back(pattern);
  }
}

void Coverage::observe(const Value& value, const Datum& datum) {
  const auto [begin, end] = byValue_.equal_range(&value);
  for (auto entry = begin; entry != end; ++entry) {
    Goal& goal = goals_[entry->second];
    if (goal.isReached || !datum.isTensor() || !isRealType(datum.tensor.type())) continue;
    goal.isVisited = true;
    BlockReader reader(datum.tensor);
    const auto isBeyond = [&](double number) { return goal.isAbove ? number > goal.bound : number < goal.bound; };
    int64_t count = 0;
    for (int64_t first = 0; first < datum.tensor.size() && count < goal.count; first += Channels::kBlock)
      count += std::ranges::count_if(reader.from(first), isBeyond);
    if (count >= goal.count) reachedNow_.push_back(entry->second);
  }
}

void Coverage::enter(const Graph& body) {
  const auto entered = byBranch_.find(&body);
  if (entered == byBranch_.end()) return;
  if (!goals_[entered->second].isReached) reachedNow_.push_back(entered->second);
  for (const Graph* branch : body.owner()->subgraphs()) {
    if (const auto goal = byBranch_.find(branch); goal != byBranch_.end()) goals_[goal->second].isVisited = true;
  }
}

bool Coverage::finishRun(bool counts) {
  const std::vector<size_t> reached = std::exchange(reachedNow_, {});
  for (const size_t index : reached) goals_[index].isReached = counts;
  return counts && !reached.empty();
}

std::vector<Coverage::Goal*> Coverage::openGoals() {
  std::vector<Goal*> open;
  for (Goal& goal : goals_) {
    if (goal.isVisited && !goal.isReached) open.push_back(&goal);
  }
  return open;
}

bool Coverage::isReached(const Graph& branch) const {
  const auto goal = byBranch_.find(&branch);
  return goal != byBranch_.end() && goals_[goal->second].isReached;
}

std::string describe(const Coverage::Goal& goal) {
  const std::string node = goal.node->describe();
  if (goal.branch != nullptr)
    return cat("the ", goal.branch == read<BranchParams>(*goal.node).whenTrue ? "then" : "else", " branch of ", node);
  if (selects(*goal.node)) return "a selection by " + node;
  if (isComparison(*goal.node)) return cat("the ", goal.isAbove ? "true" : "false", " side of ", node);
  return cat("a value ", goal.isAbove ? "above " : "below ", static_cast<float>(goal.bound), " at ", node);
}

}  // namespace onnxfold
