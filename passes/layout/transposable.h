#pragma once

#include "core/ops/axis_use.h"
#include "passes/match/permutation.h"

namespace onnxfold::layout {

/// A node that a Transpose can sink through: it can compute, from transposed inputs, its transposed outputs.
struct Transposable {
  /// Nothing for a node that is bound to its layout.
  static std::optional<Transposable> of(const Node& node);

  bool allows(const Ints& perm) const { return std::ssize(perm) == rank && (!axes.allows || axes.allows(perm)); }
  Ints outputPerm(const Ints& perm) const { return match::withoutAxes(perm, axes.dropped); }
  /// `inputs` has the inputs at `dataInputs` transposed already.
  const Node& addTransposed(Patch& patch, Operands inputs, const Ints& perm) const;

  const Node* node = nullptr;
  int64_t rank = 0;
  AxisUse axes;
  /// The inputs that carry the layout, and the weights that broadcast against them.
  std::vector<size_t> dataInputs, weightInputs;
};

}  // namespace onnxfold::layout
