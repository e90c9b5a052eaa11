#include "passes/simplify/algebra/neutral.h"

namespace onnxfold::algebra {
namespace {

bool isAll(const Value& value, double number) {
  // Most weights show at their first element that they are not.
  const Tensor* constant = value.constant();
  if (constant != nullptr && (constant->isLazy() || constant->size() == 0 || constant->doubleAt(0) != number))
    return false;
  return uniformNumber(value) == number;
}

}  // namespace

std::optional<double> uniformNumber(const Value& value) {
  const Range& range = value.facts().range;
  if (range.low == range.high && !range.mayBeNaN) return range.low;
  const Tensor* constant = value.constant();
  return constant != nullptr && !constant->isLazy() ? constant->uniformValue() : std::nullopt;
}

const Value* passedOnInput(const Node& node) {
  if (node.is(Op::Expand)) return &node.input(0);
  if (node.is(Op::Where)) {
    if (node.inputIf(1) == node.inputIf(2) || isAll(node.input(0), 1)) return &node.input(1);
    return isAll(node.input(0), 0) ? &node.input(2) : nullptr;
  }
  if (node.inputCount() != 2 || !hasTrait(node, kElementwise)) return nullptr;
  const bool idempotent = node.is(Op::And) || node.is(Op::Or) || node.is(Op::Min) || node.is(Op::Max);
  if (idempotent && node.inputIf(0) == node.inputIf(1)) return &node.input(0);
  const std::optional<double> neutral = opInfo(node.op()).neutral;
  if (!neutral) return nullptr;
  const bool keepsSecond = hasTrait(node, kCommutative) && isAll(node.input(0), *neutral);
  if (keepsSecond && node.input(1).rank() >= node.input(0).rank()) return &node.input(1);
  if (isAll(node.input(1), *neutral)) return &node.input(0);
  return keepsSecond ? &node.input(1) : nullptr;
}

}  // namespace onnxfold::algebra
