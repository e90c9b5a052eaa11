#include "passes/match/permutation.h"

#include <algorithm>

namespace onnxfold::match {

Ints matrixPerm(int64_t rank) {
  Ints perm = identityPerm(rank);
  if (rank >= 2) std::swap(perm[rank - 2], perm[rank - 1]);
  return perm;
}

Ints withoutAxes(const Ints& perm, const Ints& dropped) {
  Ints result;
  for (const int64_t axis : perm) {
    if (std::find(dropped.begin(), dropped.end(), axis) != dropped.end()) continue;
    result.push_back(axis - std::count_if(dropped.begin(), dropped.end(), [&](int64_t gone) { return gone < axis; }));
  }
  return result;
}

std::optional<Ints> permOf(const Node* node) {
  if (node == nullptr || !node->is(Op::Transpose)) return std::nullopt;
  std::optional<TransposeParams> params = tryRead<TransposeParams>(*node);
  if (!params) return std::nullopt;
  return std::move(params->perm);
}

const Value& addTranspose(Patch& patch, const Value& value, const Ints& perm) {
  return isIdentity(perm) ? value : patch.add(Op::Transpose, {&value}, TransposeParams{perm});
}

const Value& addMergedTranspose(Patch& patch, const Value& value, const Ints& perm) {
  const std::optional<Ints> first = permOf(value.producer());
  if (!first || first->size() != perm.size()) return addTranspose(patch, value, perm);
  return addTranspose(patch, value.producer()->input(0), permuted(*first, perm));
}

}  // namespace onnxfold::match
