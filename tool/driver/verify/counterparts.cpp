#include "tool/driver/verify/counterparts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"
#include "tool/driver/verify/compare.h"
#include "tool/driver/verify/thresholds.h"

namespace onnxfold {
namespace {

/// Usual samples are longer than the first, and none could be longer than the second.
constexpr int64_t kMinLength = 8, kMaxLength = 1 << 20;

std::vector<Node*> nodesWithResults(const Model& model) {
  std::vector<Node*> nodes = allNodes(*model.graph);
  std::erase_if(nodes, [](const Node* node) { return node->outputCount() == 0 || node->graph()->hasRefusedNode; });
  return nodes;
}

/// By operator and thresholds.
std::map<std::string, std::vector<const Node*>> nodesWithThresholds(const Model& model) {
  std::map<std::string, std::vector<const Node*>> nodes;
  for (const Node* node : nodesWithResults(model)) {
    const Thresholds thresholds = thresholdsOf(*node);
    if (thresholds.values.empty() && !isComparison(*node) && !selects(*node)) continue;
    std::string key = cat(opType(thresholds.op), ' ', thresholds.input.value_or(0));
    for (const double value : thresholds.values) key += cat(' ', value);
    nodes[key].push_back(node);
  }
  return nodes;
}

/// The numbers that decide what the node does, as far as its operand can reach them. Empty if it has none.
std::vector<double> limitsOf(const Node& node) {
  std::vector<double> limits;
  if (node.is(Op::Loop)) {
    if (const auto trips = constantAt(node, 0)) limits.push_back(*trips);
  } else if (node.is(Op::NonMaxSuppression)) {
    for (size_t i = 2; i < 5; ++i) limits.push_back(constantAt(node, i).value_or(0));
  } else if (const Thresholds thresholds = thresholdsOf(node); thresholds.input) {
    const Range& range = node.input(*thresholds.input).facts().range;
    std::ranges::copy_if(thresholds.values, std::back_inserter(limits),
                         [&](double value) { return value > range.low && value < range.high; });
  }
  return limits;
}

/// The names of the inputs that are computed.
Strings operandNames(const Node& node) {
  Strings names;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.hasInput(i) && node.constantInput(i) == nullptr && !constantAt(node, i))
      names.push_back(node.input(i).name());
  }
  return names;
}

std::set<int64_t> lengthsOf(const Model& model) {
  const ValueSet data = dataValues(*model.graph);
  std::set<int64_t> lengths;
  const auto add = [&](double number) {
    if (std::abs(number) >= kMinLength && std::abs(number) <= kMaxLength)
      lengths.insert(std::llround(std::abs(number)));
  };
  for (const Node* node : nodesWithResults(model)) {
    const Thresholds thresholds = thresholdsOf(*node);
    if (thresholds.input && !data.contains(&node->output()) && !node->output().facts().ints() &&
        node->constantInput(*thresholds.input) == nullptr)
      std::ranges::for_each(thresholds.values, add);
    const auto slice = node->is(Op::Slice) ? tryRead<SliceParams>(*node) : std::nullopt;
    for (const SliceParams::Axis& axis : slice ? slice->axes : std::vector<SliceParams::Axis>()) {
      if (node->input(0).facts().dim(axis.axis).value_or(Dim::fresh()).isConstant()) continue;
      for (const Dim& bound : {axis.start, axis.end}) add(static_cast<double>(bound.constant().value_or(0)));
    }
  }
  return lengths;
}

}  // namespace

std::unordered_map<const Node*, const Node*> matchIfs(const Model& model, const Model& other) {
  std::vector<Node*> own = nodesWithResults(model), theirs = nodesWithResults(other);
  for (std::vector<Node*>* nodes : {&own, &theirs})
    std::erase_if(*nodes, [](const Node* node) { return !node->is(Op::If); });
  std::unordered_map<const Node*, const Node*> counterparts;
  for (const auto nameOf : {+[](const Node& node) { return node.output().name(); },
                            +[](const Node& node) { return node.input(0).name(); }}) {
    std::unordered_map<std::string, std::vector<const Node*>> byName;
    for (const Node* node : theirs) byName[nameOf(*node)].push_back(node);
    for (const Node* node : own) {
      if (const auto& namesakes = byName[nameOf(*node)]; namesakes.size() == 1)
        counterparts.emplace(node, namesakes[0]);
    }
  }
  for (size_t i = 0; i < own.size() && own.size() == theirs.size(); ++i) counterparts.emplace(own[i], theirs[i]);
  return counterparts;
}

NodeSet unmatchedThresholds(const Model& model, const Model& other) {
  NodeSet unmatched;
  auto others = nodesWithThresholds(other);
  for (const auto& [key, nodes] : nodesWithThresholds(model)) {
    // Rewrites rename results, so equal numbers are good enough.
    if (nodes.size() == others[key].size()) continue;
    // Comparisons and selections are aimed at in any case, and equal ones are often merged.
    if (!others[key].empty() && (isComparison(*nodes[0]) || selects(*nodes[0]))) continue;
    std::unordered_set<std::string_view> names;
    for (const Node* node : others[key]) names.insert(node->output().name());
    for (const Node* node : nodes) {
      if (!names.contains(node->output().name())) unmatched.insert(node);
    }
  }
  return unmatched;
}

std::vector<const Node*> movedThresholds(const Model& first, const Model& second) {
  std::unordered_multimap<std::string_view, const Node*> byResult;
  for (const Node* node : nodesWithResults(first)) byResult.emplace(node->output().name(), node);
  const auto isNear = [](double a, double b) {
    return std::abs(a - b) <= defaultPrecision(ElementType::Float) * std::abs(a);
  };
  std::vector<const Node*> moved;
  for (const Node* node : nodesWithResults(second)) {
    const std::vector<double> limits = limitsOf(*node);
    if (limits.empty() || byResult.count(node->output().name()) != 1) continue;
    const Node& counterpart = *byResult.find(node->output().name())->second;
    if (counterpart.op() != node->op() || operandNames(counterpart) != operandNames(*node)) continue;
    const std::vector<double> theirs = limitsOf(counterpart);
    if (theirs.size() == limits.size() && !std::ranges::equal(theirs, limits, isNear)) moved.push_back(node);
  }
  return moved;
}

Ints unmatchedLengths(const Model& first, const Model& second) {
  Ints lengths;
  std::ranges::set_symmetric_difference(lengthsOf(first), lengthsOf(second), std::back_inserter(lengths));
  return lengths;
}

bool isSameComputation(const Value& first, const Value& second) {
  std::set<std::pair<const Value*, const Value*>> seen;
  for (std::vector pending = {std::pair(&first, &second)}; !pending.empty();) {
    const auto [a, b] = pending.back();
    pending.pop_back();
    if ((a == nullptr) != (b == nullptr)) return false;
    if (a == nullptr || !seen.emplace(a, b).second) continue;
    if (a->constant() != nullptr && b->constant() != nullptr && *a->constant() == *b->constant()) continue;
    if (a->isGraphInput() && b->isGraphInput() && a->name() == b->name() && a->initializer() == nullptr &&
        b->initializer() == nullptr)
      continue;
    const Node *x = a->producer(), *y = b->producer();
    // Graphs in attributes are equal only to themselves.
    if (x == nullptr || y == nullptr || x->is(Op::Unknown) || x->op() != y->op() || x->opset() != y->opset() ||
        a->outputIndex() != b->outputIndex() || x->outputCount() != y->outputCount() ||
        x->inputCount() != y->inputCount() || x->attributes() != y->attributes())
      return false;
    for (size_t i = 0; i < x->inputCount(); ++i) pending.emplace_back(x->inputIf(i), y->inputIf(i));
  }
  return true;
}

}  // namespace onnxfold
