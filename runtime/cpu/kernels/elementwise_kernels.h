#pragma once

#include <array>
#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

/// What one pass over a block computes from operands a, b and c. Those that are named after an operator take alpha
/// and beta as ActivationParams has them.
enum class Function : uint8_t {
  Copy,
  /// a + b, and a * b + c with the product rounded; both are then clamped to [alpha, beta].
  Add,
  MulAdd,
  Sub,
  Mul,
  Div,
  Pow,
  Max,
  Min,
  PRelu,
  Clip,
  Abs,
  Neg,
  Sign,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Reciprocal,
  Cube,
  RoundToHalf,
  LeakyRelu,
  ThresholdedRelu,
  Shrink,
  Softsign,
  HardSigmoid,
  /// a * HardSigmoid(a).
  HardSwish,
  Exp,
  Log,
  Sin,
  Cos,
  Erf,
  Tanh,
  Sigmoid,
  /// a * Sigmoid(alpha * a): SiLU where alpha is 1.
  Swish,
  Gelu,
  GeluTanh,
  Softplus,
  Mish,
  Selu,
  Celu,
  /// (a - c) * b, where a has 8 bits.
  DequantizeUnsigned,
  DequantizeSigned,
  /// round(a / b) + c, saturated to 8 bits.
  QuantizeUnsigned,
  QuantizeSigned,
  /// Dequantizes a and b, does as Add, and quantizes the sum, all by the block's ByteScales.
  AddUnsigned,
  AddSigned,
  /// a, from or to the bits of float16.
  WidenHalf,
  NarrowToHalf,
};

struct BlockOperand {
  /// The widest vector, in elements.
  static constexpr int64_t kRepeats = 16;

  /// Element (row, column) lies at data[row * pitch + (column & columnMask)].
  const void* data = nullptr;
  int64_t pitch = 0;
  /// 0 if a row has one value, which is then stored kRepeats times.
  int64_t columnMask = -1;
};

/// Of a, b and the result.
struct ByteScales {
  float scales[3], zeros[3];
};

/// The result may lie where an operand does.
struct ElementwiseBlock {
  std::array<BlockOperand, 3> operands;
  void* out = nullptr;
  int64_t outPitch = 0, rows = 1, columns = 0;
  float alpha = 0, beta = 0;
  const ByteScales* bytes = nullptr;
};

using BlockFunction = void (*)(const ElementwiseBlock& block);

BlockFunction blockFunction(Isa isa, Function function);

}  // namespace onnxfold::cpu
