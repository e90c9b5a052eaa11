#pragma once

#include "passes/match/permutation.h"

/// A node is turned by a perm when it is rewritten to compute, from transposed inputs, its transposed outputs.
namespace onnxfold::layout {

struct Turnable {
  /// Nothing for a node that is bound to its layout.
  static std::optional<Turnable> of(const Node& node);

  bool allows(const Ints& perm) const;
  /// What turning does to the outputs.
  Ints outputPerm(const Ints& perm) const { return match::withoutAxes(perm, droppedAxes); }
  /// `inputs` has the inputs at `dataInputs` transposed already.
  const Node& addTurned(Patch& patch, Operands inputs, const Ints& perm) const;

  const Node* node = nullptr;
  int64_t rank = 0;
  /// The inputs that carry the layout, and the weights that broadcast against them.
  std::vector<size_t> dataInputs, weightInputs;
  Ints droppedAxes;
};

}  // namespace onnxfold::layout
