#pragma once

#include "passes/match/values.h"

/// Gives a value another shape with at most one node, and with no size computed at run time.
namespace onnxfold::shapes {

/// Whether every elementwise operator broadcasts as NumPy does. Max was the last to.
inline bool broadcastsFreely(const Patch& patch) { return opsetHas(patch, Op::Max, Feature::NumpyBroadcast); }

const std::vector<Op>& reshapingOps();
/// Reshape, Flatten, Squeeze or Unsqueeze. Null is none.
bool isReshaping(const Node* node);

/// Whether it only puts axes of size 1 in front, as broadcasting would.
bool prependsOnes(const Node* node);

/// A size that is not 0 wherever the node runs, since a Reshape cannot work out a -1 beside a 0.
Dim nonZeroSize(const Node& reshaping);
/// A target that turns `from` into `to` for every input, given a size that is never 0.
std::optional<ReshapeParams> constantTarget(const std::optional<Dims>& from, const Dims& to, const Dim& nonZero,
                                            int opset);

/// Null if it takes more than that.
const Value* reshapeTo(Patch& patch, const Value& value, const Dims& shape, const Dim& nonZero = 1);
/// To the shape that `reshaping` gives. It may borrow that node's computed target.
const Value* reshapeLike(Patch& patch, const Value& value, const Node& reshaping);

}  // namespace onnxfold::shapes
