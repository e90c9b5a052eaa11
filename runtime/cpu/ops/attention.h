#pragma once

#include "runtime/cpu/kernels/attention_kernels.h"
#include "runtime/cpu/ops/context.h"
#include "runtime/cpu/ops/operands.h"

namespace onnxfold::cpu {

/// One attention, however the graph spells it.
struct AttentionPlan {
  /// An operand as a stack of matrices, one per head. All stacks have as many matrices, in whichever shape.
  struct Stack {
    OptionalOperand operand;
    /// It lies among the step's outputs.
    bool isOutput = false;
    /// In the elements of the operand's binding: [heads…, rows, columns].
    Layout view;
  };
  /// Its matrices are [queries, keys].
  struct Mask {
    Stack stack;
    MaskKind kind;
    float fill;
  };
  /// Extends the KV cache: before attending, `past` and then `fresh` are copied to `present`.
  struct KvAppend {
    Stack past, fresh, present;
  };

  /// Adds a mask that broadcasts to scores of shape `scores`, in the layout that the kernel wants.
  void addMask(const Value& mask, const Shape& scores, MaskKind kind, float fill, const Lowering& lowering);
  /// Gives the step its kernel.
  Step finish(const CpuContext& context) &&;

  Step step;
  /// Rows are positions, and columns the depth. That of the queries and the result is contiguous.
  Stack queries, keys, values, result;
  std::vector<Mask> masks;
  std::vector<KvAppend> appends;
  /// As in AttentionBlock.
  float scale = 1, softcap = 0;
  int64_t causalOffset = -1;
  bool zeroesBlindQueries = false;
};

}  // namespace onnxfold::cpu
