#pragma once

#include "passes/match/values.h"

/// Axis i of a Transpose's result is axis perm[i] of its input.
namespace onnxfold::match {

Ints identityPerm(int64_t rank);
bool isIdentity(const Ints& perm);
Ints inverse(const Ints& perm);
/// The perm that swaps the last two axes.
Ints matrixPerm(int64_t rank);
/// What a perm does to the axes that are left when the given axes of its input are gone.
Ints withoutAxes(const Ints& perm, const Ints& dropped);

/// One entry per axis, after a Transpose. For two perms, that is the first one followed by the second.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (const int64_t axis : perm) result.push_back(items[axis]);
  return result;
}

/// The perm, if the node is a Transpose whose perm is known.
std::optional<Ints> permOf(const Node* node);
/// The value itself for an identity.
const Value& addTranspose(Patch& patch, const Value& value, const Ints& perm);
/// The same, but it merges with a Transpose that produces the value.
const Value& addMergedTranspose(Patch& patch, const Value& value, const Ints& perm);

}  // namespace onnxfold::match
