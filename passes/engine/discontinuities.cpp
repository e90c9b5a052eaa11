#include "passes/engine/discontinuities.h"

#include <algorithm>
#include <cmath>

#include "core/ops/op_info.h"
#include "core/ops/quantization.h"
#include "core/ops/scalars.h"

namespace onnxfold {
namespace {

/// A test for an infinity does not hang on a digit, nor does the one in Where(x > 0, x, slope * x).
bool comparesLastDigits(const Node& comparison) {
  const std::optional<ScalarOperation> test = scalarOperation(comparison);
  if (!test) return true;
  const auto rectifies = [&](const Use& use) {
    return use.node != nullptr && use.node->is(Op::Where) &&
           (use.node->inputIf(1) == test->operand || use.node->inputIf(2) == test->operand);
  };
  if (test->number == 0 && !comparison.is(Op::Equal))
    return !std::ranges::all_of(comparison.output().uses(), rectifies);
  return !std::isinf(test->number);
}

/// Whether the value comes from integers by plain arithmetic, so that it may often lie just between two levels, or tie.
bool liesOnGrid(const Value* value) {
  constexpr int kFarthest = 8;
  for (int step = 0; step < kFarthest && value->producer() != nullptr; ++step) {
    const Node& node = *value->producer();
    if (isDequantize(&node) || (node.is(Op::Cast) && !isFloating(node.input(0).type()))) return true;
    if (!hasTrait(node, kMovesData) && !hasTrait(node, kPlainArithmetic)) break;
    const Operands inputs = node.allInputs();
    const auto data = std::ranges::find_if(
        inputs, [](const Value* input) { return isFloating(input->type()) && input->constant() == nullptr; });
    if (data == inputs.end()) break;
    value = *data;
  }
  return false;
}

bool isDiscontinuousIn(const Node& node, size_t input) {
  if (hasTrait(node, kComparison)) return comparesLastDigits(node);
  if (hasTrait(node, kBreaksTies)) return input == 0 && liesOnGrid(&node.input(0));
  if (node.is(Op::Cast) || node.is(Op::CastLike)) return input == 0 && !isFloating(node.output().type());
  if (node.is(Op::GridSample)) return input == 1 && node.attributes().getString("mode", "") == "nearest";
  return hasTrait(node, kDiscontinuous) || ((node.is(Op::Resize) || node.is(Op::Upsample)) && input > 0);
}

/// A box or Sobel filter, unlike trained weights, has numbers of a few bits, and sums whole numbers exactly.
bool isPlainFilter(const Value* weight) {
  constexpr int64_t kLargest = 4096;
  const Tensor* numbers = weight != nullptr ? weight->constant() : nullptr;
  if (numbers == nullptr || numbers->size() > kLargest || !isFloating(numbers->type())) return false;
  return std::ranges::all_of(numbers->toDoubles(), [](double number) {
    int exponent = 0;
    const double digits = 64 * std::frexp(number, &exponent);
    return digits == std::trunc(digits);
  });
}

/// Each runtime rounds these in its own way, so nothing can rely on the last digit of what they read.
bool blursLastDigits(const Node& node) {
  return hasTrait(node, kComposite) ||
         (hasTrait(node, kDotProduct) && !isPlainFilter(node.inputIf(1)) && !isPlainFilter(node.inputIf(0)));
}

}  // namespace

void DiscontinuityInputs::scan(const Model& model) {
  ids_.clear();
  for (const Node* node : allNodes(*model.graph)) addIfDiscontinuous(*node, model);
}

void DiscontinuityInputs::add(const Node& node, const Model& model) {
  addIfDiscontinuous(node, model);
  for (const Graph* subgraph : node.subgraphs()) {
    for (const Node* inner : allNodes(*subgraph)) addIfDiscontinuous(*inner, model);
  }
}

void DiscontinuityInputs::addIfDiscontinuous(const Node& node, const Model& model) {
  if (node.outputCount() == 0) return;
  // A function's body shows once it is inlined.
  const bool isCall = node.is(Op::Unknown) && model.findFunction(node) != nullptr;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.hasInput(i) && (isCall || isDiscontinuousIn(node, i))) add(node.input(i));
  }
}

void DiscontinuityInputs::add(const Value& value) {
  std::unordered_set<const Node*> visited;
  for (Operands pending = {&value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    if (next == nullptr || next->constant() != nullptr) continue;
    const bool mayRound = isFloating(next->type()) || next->type() == ElementType::Undefined;
    if (!mayRound || !ids_.insert(next->id()).second) continue;
    // A body's input comes from its owner's inputs, or from the trip before.
    const Node* source = next->producer() != nullptr ? next->producer() : next->graph()->owner();
    if (source == nullptr || !visited.insert(source).second || blursLastDigits(*source)) continue;
    for (const Value* input : source->inputs()) pending.push_back(input);
    for (const Graph* body : source->subgraphs())
      pending.insert(pending.end(), body->outputs().begin(), body->outputs().end());
  }
}

}  // namespace onnxfold
