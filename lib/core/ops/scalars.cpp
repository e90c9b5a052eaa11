#include "core/ops/scalars.h"

#include "core/ops/op_info.h"

namespace onnxfold {

std::optional<double> scalarOf(const Value& value) {
  const Tensor* constant = value.constant();
  if (constant == nullptr || constant->size() != 1 || !isRealType(constant->type())) return std::nullopt;
  return constant->doubleAt(0);
}

std::optional<ScalarOperation> scalarOperation(const Node& node) {
  if (node.inputCount() != 2 || !hasTrait(node, kElementwise)) return std::nullopt;
  for (const size_t side : {1, 0}) {
    const Value& operand = node.input(1 - side);
    const std::optional<double> number = scalarOf(node.input(side));
    if (number && node.input(side).constant()->rank() <= operand.rank().value_or(0)) {
      return ScalarOperation{&operand, *number, side == 0};
    }
  }
  return std::nullopt;
}

}  // namespace onnxfold
