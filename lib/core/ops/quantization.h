#pragma once

#include "core/ops/nn_params.h"

namespace onnxfold {

/// QuantizeLinear and DequantizeLinear of either domain. Null is neither.
bool isQuantize(const Node* node);
bool isDequantize(const Node* node);
/// Whether a DequantizeLinear produces one of the node's inputs, as in a Q/DQ group.
bool readsDequantized(const Node& node);
inline bool isByte(ElementType type) { return type == ElementType::UInt8 || type == ElementType::Int8; }

/// Constant scales and zero points: real = (quantized - zero point) * scale.
struct Quantization {
  /// Of a QuantizeLinear or a DequantizeLinear. Nothing for another node, or where they are computed.
  static std::optional<Quantization> of(const Node& node);
  /// The same for one scale, positive and finite, and an integer type.
  static std::optional<Quantization> perTensor(const Node& node);
  /// Of an operand of an integer operator: its scales are input `index`, and its zero points the one after that.
  static std::optional<Quantization> ofInputs(const Node& node, size_t index, ElementType type);

  /// One scale or zero point stands for all channels.
  double scale(int64_t channel = 0) const { return scales.doubleAt(scales.size() == 1 ? 0 : channel); }
  double zeroPoint() const { return zeroPoints ? zeroPoints.doubleAt(0) : 0; }
  /// Nothing if they differ.
  std::optional<double> commonZeroPoint() const { return zeroPoints ? zeroPoints.uniformValue() : 0.0; }
  /// These two are for one scale. Nothing if the number lies so near a tie that runtimes may round it either way.
  std::optional<double> quantize(double number) const;
  double dequantize(double quantized) const;

  ElementType type = ElementType::Undefined, realType = ElementType::Float;
  /// As the node has them. Zero points that are left out are no tensor.
  Tensor scales, zeroPoints;
  QuantizeParams params;
};

}  // namespace onnxfold
