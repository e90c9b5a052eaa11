#pragma once

/// Operators with values worked out from the spec: tests/runtime/cases/*.txt.
///
///   # TITLE
///   opset 13                       18 if not given
///   ml-opset 5                     that of ai.onnx.ml; 3 if not given
///   given float[2] x = {1,2}       constants, in ONNX's text syntax; repeatable
///   y = Relu(x)                    all other lines are nodes
///   gives float[2] y = {1,2}       what named values must be; repeatable
///   fails TEXT                     or: what the error must say

#include "core/base/text.h"
#include "core/ir/model.h"

namespace onnxfold {

struct OperatorCase {
  /// A model without outputs.
  Model parse(const Strings& constants, const std::string& body, const std::string& inputs = "") const;

  std::string title, opset = "18", mlOpset = "3", nodes, error;
  Strings given, expected;
};

/// From the project's root.
std::vector<OperatorCase> readOperatorCases();

}  // namespace onnxfold
