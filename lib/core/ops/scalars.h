#pragma once

#include "core/ir/graph.h"

namespace onnxfold {

/// The only element of a constant of a real type.
std::optional<double> scalarOf(const Value& value);

/// The operands of a binary node of which one is a single constant number that does not raise the rank.
struct ScalarOperation {
  const Value* operand = nullptr;
  double number = 0;
  bool numberFirst = false;
};
std::optional<ScalarOperation> scalarOperation(const Node& node);

}  // namespace onnxfold
