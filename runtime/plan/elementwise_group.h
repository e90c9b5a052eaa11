#pragma once

#include <functional>
#include <vector>

#include "core/ops/nn_params.h"
#include "runtime/backend/backend.h"

namespace onnxfold {

/// Elementwise nodes on float or float16 data that run as one elementwise kernel, or as a kernel's epilogue: a small
/// program whose registers are first the sources, then each instruction's result. The last register is the output.
struct ElementwiseGroup {
  /// Each broadcasts to the output's shape, as ONNX aligns shapes: from the back.
  struct Source {
    /// Null for a constant.
    const Value* value = nullptr;
    /// As float. A BatchNormalization becomes a Mul and an Add with constants of shape [C,1,…].
    Tensor constant;
    Shape shape;
  };

  struct Instruction {
    /// Add, Sub, Mul, Div, Pow, Max, Min or PRelu of registers a and b. Any other operator is a function of
    /// register a, with alpha and beta as in ActivationParams. Cast rounds to float16; one to float needs no
    /// instruction.
    Op op = Op::Identity;
    int a = 0, b = -1;
    float alpha = 0, beta = 0;
  };

  std::vector<Source> sources;
  std::vector<Instruction> instructions;
  /// In order. Only `output` is read outside of them; all their results have its shape.
  std::vector<const Node*> nodes;
  const Value* output = nullptr;
};

/// What a backend can put into one group.
struct GroupLimits {
  /// Whether it has this instruction.
  std::function<bool(Op)> hasInstruction;
  /// Whether it can read a source of this shape; all shapes if empty.
  std::function<bool(const ElementwiseGroup::Source&)> takesSource;
  size_t maxNodes = 24;
  size_t maxSources = 12;
  /// One node may bring thousands, which overflow the stack of an OpenCL compiler.
  size_t maxInstructions = 256;
};

/// Whether the node alone makes a group: what `Backend::validate` needs.
bool startsElementwiseGroup(const Node& node, const GroupLimits& limits);
/// The largest group that starts at such a node.
ElementwiseGroup groupElementwise(const Node& first, const Lowering& lowering, const GroupLimits& limits);
/// The largest epilogue for a kernel that computes `result`, which is source 0. It may have no instruction.
/// `own` is the kernel's own activation, as FusedConv has one; it becomes the first instruction.
ElementwiseGroup groupEpilogue(const Value& result, const Lowering& lowering, const GroupLimits& limits,
                               const ActivationParams& own = {});
/// The same for followers that give `result` more leading axes of size 1, as `shapedLike` has them.
ElementwiseGroup groupEpilogueAs(const Value& shapedLike, const Value& result, const Lowering& lowering,
                                 const GroupLimits& limits);

}  // namespace onnxfold
