#include "passes/match/jumps.h"

#include <algorithm>
#include <cmath>

#include "passes/match/quantization.h"
#include "passes/match/values.h"

namespace onnxfold::match {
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
  using enum Op;
  constexpr int kFarthest = 8;
  static constexpr Op kPlain[] = {Add, AveragePool, Clip,       Div,       MaxPool, Mul,
                                  Neg, Pad,         ReduceMean, ReduceSum, Relu,    Sub};
  for (int step = 0; step < kFarthest && value->producer() != nullptr; ++step) {
    const Node& node = *value->producer();
    if (isDequantize(&node) || (node.is(Cast) && !isFloating(node.input(0).type()))) return true;
    if (!hasTrait(node, kMovesData) && std::ranges::count(kPlain, node.op()) == 0) break;
    value = &node.input(node.constantInput(0) != nullptr && node.hasInput(1) ? 1 : 0);
  }
  return false;
}

bool jumpsWith(const Node& node, size_t input) {
  using enum Op;
  switch (node.op()) {
    case Ceil:
    case Floor:
    case Mod:
    case NonZero:
    case OneHot:
    case Range:
    case Round:
    case Shrink:
    case Sign:
    case ThresholdedRelu:
    case Unique: return true;
    case Cast:
    case CastLike: return input == 0 && !isFloating(node.output().type());
    case Equal:
    case Greater:
    case GreaterOrEqual:
    case Less:
    case LessOrEqual: return comparesLastDigits(node);
    case ArgMax:
    case ArgMin:
    case DynamicQuantizeLinear:
    case Hardmax:
    case TopK:
    case MsQuantizeLinear:
    case QuantizeLinear: return input == 0 && liesOnGrid(&node.input(0));
    case GridSample: return input == 1 && node.attributes().getString("mode", "") == "nearest";
    case Resize:
    case Upsample: return input > 0;
    default: return false;
  }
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
  using enum Op;
  switch (node.op()) {
    case Conv:
    case ConvTranspose:
    case Einsum:
    case FusedConv:
    case FusedGemm:
    case FusedMatMul:
    case Gemm:
    case MatMul: return !isPlainFilter(node.inputIf(1)) && !isPlainFilter(node.inputIf(0));
    case Attention:
    case GRU:
    case GroupNormalization:
    case InstanceNormalization:
    case LSTM:
    case LayerNormalization:
    case LogSoftmax:
    case MultiHeadAttention:
    case RMSNormalization:
    case RNN:
    case Softmax: return true;
    default: return false;
  }
}

}  // namespace

void JumpInputs::scan(const Model& model) {
  ids_.clear();
  for (const Node* node : allNodes(*model.graph)) addIfJump(*node, model);
}

void JumpInputs::add(const Node& node, const Model& model) {
  addIfJump(node, model);
  for (const Graph* subgraph : node.subgraphs()) {
    for (const Node* inner : allNodes(*subgraph)) addIfJump(*inner, model);
  }
}

void JumpInputs::addIfJump(const Node& node, const Model& model) {
  if (node.outputCount() == 0) return;
  // A function's body shows once it is inlined.
  const bool isCall = node.is(Op::Unknown) && model.findFunction(node) != nullptr;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.hasInput(i) && (isCall || jumpsWith(node, i))) add(node.input(i));
  }
}

void JumpInputs::add(const Value& value) {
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

}  // namespace onnxfold::match
