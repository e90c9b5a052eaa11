#pragma once

#include <string_view>
#include <vector>

#include "core/ir/op.h"

namespace onnxfold {

/// How the reference backend, and so every backend, runs an operator.
struct OperatorSupport {
  enum class Way { Kernel, FunctionBody, None };

  Op op = Op::Unknown;
  Way way = Way::None;
  /// What of the operator is refused; empty if nothing is.
  std::string_view gaps;
};

/// Every operator that onnxfold knows by name, in the order of Op.
std::vector<OperatorSupport> listOperators();

}  // namespace onnxfold
