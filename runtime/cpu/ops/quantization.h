#pragma once

#include "core/ops/quantization.h"
#include "runtime/cpu/ops/program.h"

namespace onnxfold::cpu {

/// The Quantization of an 8-bit tensor, in the form that programs take.
struct ByteQuantization {
  /// Of a QuantizeLinear or DequantizeLinear between 8 bits and float.
  static std::optional<ByteQuantization> of(const Node& node);
  /// For a whole tensor of `type`, from input `index` and the optional one after it.
  static std::optional<ByteQuantization> fromInputs(const Node& node, size_t index, ElementType type);

  /// These append to a program, and give the new term.
  int dequantize(Program& program, const Value& bytes) const;
  int quantize(Program& program, int term) const;

  ElementType type = ElementType::Undefined;
  /// Floats, shaped to broadcast to the tensor.
  Tensor scale, zero;
  /// Nothing if there is one scale.
  std::optional<int64_t> axis;
};

/// The DequantizeLinear that gives a value, or the QuantizeLinear that is its only reader; null if it has no
/// ByteQuantization.
const Node* dequantizerOf(const Value& value);
const Node* quantizerOf(const Value& value);

/// The same program, reading the bytes behind each dequantized source.
Program withDequantization(const Program& program, const Lowering& lowering);

}  // namespace onnxfold::cpu
