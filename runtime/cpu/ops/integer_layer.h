#pragma once

#include "core/ops/nn_params.h"
#include "runtime/cpu/kernels/integer_kernels.h"
#include "runtime/cpu/ops/context.h"
#include "runtime/cpu/ops/operands.h"

namespace onnxfold::cpu {

/// A convolution or matrix product of 8-bit integers, however the graph spells it: as one operator, or in float
/// after DequantizeLinear.
struct IntegerLayer {
  /// Nothing if the node starts no such layer that has a kernel.
  static std::optional<IntegerLayer> match(const Node& node);

  std::vector<const Node*> nodes;
  const Value *input = nullptr, *weights = nullptr;
  /// Of one element; null for 0.
  const Value* inputZero = nullptr;
  /// If not null, a further factor of `scale`, of one element. A float input has neither: it is quantized over its
  /// own range first.
  const Value* inputScale = nullptr;
  /// Its type says whether the sums are kept, scaled, or scaled and narrowed.
  const Value* output = nullptr;

  /// With explicit pads, and of rank 2: a 1-D convolution has height 1. Nothing for a matrix product.
  std::optional<Window> window;
  int64_t convolutionGroups = 1;
  /// The weights of a matrix product are [columns, depth].
  bool transposed = false;
  /// Output channels. Each list has one entry for each.
  int64_t columns = 0;
  std::vector<int32_t> weightZeros, bias;
  Floats scale, offset;
  Narrowing narrowing;
};

/// The batch, height, width and channels of a 1-D or 2-D convolution's input or output.
struct ImageShape {
  explicit ImageShape(const Value& value);

  int64_t batch, height, width, channels;
};

/// Dense, with the channels or the columns innermost.
Operand layerOperand(const IntegerLayer& layer, const Value& value);
/// The bits to flip in the bytes of a type so that they are activations of a format.
uint8_t flipFor(ElementType type, DotFormat format);
/// Such a byte, as the number that the format takes it for.
int32_t activationValue(uint8_t byte, ElementType type, DotFormat format);

Step lowerIntegerGemm(const IntegerLayer& layer, const Lowering& lowering, const CpuContext& context);
bool isIntegerDepthwise(const IntegerLayer& layer);
Step lowerIntegerDepthwise(const IntegerLayer& layer, const CpuContext& context);

}  // namespace onnxfold::cpu
