#pragma once

#include "passes/match/values.h"

namespace onnxfold::fuse {

/// The elementwise node that alone reads the value, and gives a result of its shape. Null if there is none.
const Node* elementwiseFollower(const Value& value);
/// Does once, before a Split, the elementwise step that follows each of its parts.
Outcome hoistAboveSplit(const Node& split, Patch& patch);

}  // namespace onnxfold::fuse
