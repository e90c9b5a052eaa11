#pragma once

#include "passes/match/permutation.h"

namespace onnxfold::layout {

Outcome mergeTransposes(const Node& transpose, Patch& patch);
Outcome transposeIntoWeight(const Node& transpose, Patch& patch);

/// The Gemm or MatMul that reads a value flattened, and whose weight can be reordered in place of it; or null.
const Node* denseLayerAfter(const Value& value, const Ints& perm);
/// The target of a Reshape that does what the Transpose would, since it moves only axes of size 1.
std::optional<Ints> asReshape(const Value& value, const Ints& perm);

}  // namespace onnxfold::layout
