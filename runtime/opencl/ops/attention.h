#pragma once

#include "runtime/opencl/ops/step_builder.h"
#include "runtime/plan/attention_pattern.h"

namespace onnxfold::opencl {

/// GroupQueryAttention's: for each row of the batch, the position of its last key.
struct KeyLengths {
  void addTo(Launch& launch, const Binder& binder) const;

  Slot lengths;
  /// The new keys then start at 0, and else end there.
  bool isPrompt = false;
};

/// One attention, however the graph spells it. Its slots are stacks of matrices, [heads…, rows, columns]. All have as
/// many matrices, in whichever shape.
struct Attention {
  struct Mask {
    /// Its matrices are [queries, keys].
    Slot slot;
    MaskKind kind;
    float fill;
  };

  /// Whether the kernels can address all stacks. Those with three axes of heads or fewer always fit.
  bool fits() const;
  /// The kernel runs after the launches of `before`.
  Step finish(const StepBuilder& step, const Describe& before = {}) const;

  /// Rows are positions, and columns the depth.
  Slot queries, keys, values, result;
  std::vector<Mask> masks;
  /// If `softcap` is above 0, a score becomes softcap * tanh(score / softcap), before the masks.
  float scale = 1, softcap = 0;
  /// Query i sees the keys up to i + causalOffset.
  std::optional<int64_t> causalOffset;
  std::optional<KeyLengths> keyLengths;
  /// A query that sees no key gives zeros, as in the standard Attention, and not NaN, as after a Softmax.
  bool zeroesBlindQueries = false;
};

/// The step for a MatMul that ends an attention which is written out.
std::optional<Step> lowerAttentionPattern(const Node& node, StepBuilder step);

}  // namespace onnxfold::opencl
