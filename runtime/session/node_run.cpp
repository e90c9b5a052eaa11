#include "runtime/session/node_run.h"

#include <algorithm>

#include "core/ops/op_info.h"

namespace onnxfold {
namespace {

bool computesAlike(const Node* a, const Node* b) {
  // A random operator is seeded by its name.
  if (a->op() != b->op() || a->opset() != b->opset() || a->inputCount() != b->inputCount() ||
      a->outputCount() != b->outputCount() || a->attributes() != b->attributes() || hasTrait(*a, kRandom))
    return false;
  for (size_t i = 0; i < a->inputCount(); ++i) {
    const Tensor *first = a->constantInput(i), *second = b->constantInput(i);
    if (first != nullptr && second != nullptr ? !cheaplyEqual(*first, *second) : first != second) return false;
  }
  return true;
}

}  // namespace

NodeRun::NodeRun(std::span<const Node* const> nodes, const std::function<bool(const Value&)>& isNeededLater)
    : nodes_(nodes) {
  // Outputs count up and inputs down.
  std::unordered_map<const Value*, int64_t> numbers;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      const bool varies = input != nullptr && input->constant() == nullptr;
      if (varies && numbers.emplace(input, -1 - std::ssize(inputs_)).second) inputs_.push_back(input);
      wiring_.push_back(varies ? numbers.at(input) : 0);
    }
    for (size_t i = 0; i < node->outputCount(); ++i) {
      const Value& output = node->output(i);
      outputs_.push_back(&output);
      numbers[&output] = std::ssize(outputs_);
      wiring_.push_back(isNeededLater(output) ? 2 : output.name().empty() ? 0 : 1);
    }
  }
}

bool NodeRun::repeats(const NodeRun& other) const {
  return wiring_ == other.wiring_ && std::ranges::equal(nodes_, other.nodes_, computesAlike);
}

Scope NodeRun::inputsAs(const NodeRun& other, const Scope& scope) const {
  Scope renamed;
  for (size_t i = 0; i < inputs_.size(); ++i) renamed.set(*other.inputs_[i], scope.get(*inputs_[i]));
  return renamed;
}

void NodeRun::takeResults(const NodeRun& other, Scope& results, Scope& scope) const {
  scope.take(results, [&](const Value* value) {
    const auto found = std::ranges::find(other.outputs_, value);
    return found != other.outputs_.end() ? outputs_[found - other.outputs_.begin()] : nullptr;
  });
}

void NodeRun::relabel(const NodeRun& other, std::span<StepProfile> steps) const {
  for (StepProfile& step : steps) {
    const auto found = std::ranges::find(other.nodes_, step.node, &Node::label);
    if (found != other.nodes_.end()) step.node = nodes_[found - other.nodes_.begin()]->label();
  }
}

}  // namespace onnxfold
