#pragma once

#include "core/ops/permutation.h"
#include "passes/match/values.h"

namespace onnxfold::match {

/// The perm that swaps the last two axes.
Ints matrixPerm(int64_t rank);
/// What a perm does to the axes that are left when the given axes of its input are gone.
Ints withoutAxes(const Ints& perm, const Ints& dropped);

/// The perm, if the node is a Transpose whose perm is known.
std::optional<Ints> permOf(const Node* node);
/// The value itself for an identity.
const Value& addTranspose(Patch& patch, const Value& value, const Ints& perm);
/// The same, but it merges with a Transpose that produces the value.
const Value& addMergedTranspose(Patch& patch, const Value& value, const Ints& perm);

}  // namespace onnxfold::match
