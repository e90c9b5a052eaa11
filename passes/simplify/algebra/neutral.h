#pragma once

#include "passes/match/values.h"

namespace onnxfold::algebra {

/// The number that each element of the value provably is.
std::optional<double> uniformNumber(const Value& value);

/// The input whose elements a node only passes on, perhaps to a larger shape: the x of x + 0, x * 1, x and true,
/// of a Where whose condition is known, or of an Expand. Null if there is none.
const Value* passedOnInput(const Node& node);

}  // namespace onnxfold::algebra
