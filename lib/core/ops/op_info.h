#pragma once

#include <span>

#include "core/ops/op_view.h"

namespace onnxfold {

/// Fills in what can be proved about the outputs, which start as tensors of which nothing is known.
/// With numbers in, it gives numbers out, unless a size depends on data. Throws BadInput where the node provably
/// breaks the spec.
using ShapeRule = void (*)(const OpView& view, std::span<Facts> outputs);

enum Trait : uint32_t {
  /// Each output element depends only on the inputs' elements at its place, after broadcasting.
  kElementwise = 1,
  kCommutative = 2,
  /// May give other numbers on each run: never folded or merged.
  kRandom = 4,
  /// Output 0 is input 0 with another shape.
  kReshaping = 8,
  /// Every element of output 0 is an element of input 0.
  kMovesData = 16,
  /// May have more than one output. Without it, an operator with a shape rule is held to one.
  kSeveralOutputs = 32,
};

/// What an operator means. Each family fills in its entries; see `ops/families.h`.
struct OpInfo {
  ShapeRule infer = nullptr;
  uint32_t traits = 0;
  /// Floating-point operations, a multiply-add counted as two, given static shapes. Null: one per output element.
  double (*flops)(const OpView& view, std::span<const Facts> outputs) = nullptr;
};

const OpInfo& opInfo(Op op);
/// Also looks at the node: an Add with opset 6's `axis` is not elementwise, and an idle Dropout is not random.
bool hasTrait(const Node& node, Trait trait);
/// 0 where a shape is not static.
double countFlops(const Node& node);

}  // namespace onnxfold
