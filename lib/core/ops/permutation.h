#pragma once

#include <algorithm>
#include <numeric>

#include "core/ir/attribute.h"

/// Axis i of a Transpose's result is axis perm[i] of its input.
namespace onnxfold {

inline Ints identityPerm(int64_t rank) {
  Ints perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

inline bool isIdentity(const Ints& perm) { return std::ranges::is_sorted(perm); }

inline Ints inverse(const Ints& perm) {
  Ints result(perm.size());
  for (size_t axis = 0; axis < perm.size(); ++axis) result[perm[axis]] = static_cast<int64_t>(axis);
  return result;
}

/// One entry per axis, after a Transpose. For two perms, that is the first one followed by the second.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (const int64_t axis : perm) result.push_back(items[axis]);
  return result;
}

}  // namespace onnxfold
