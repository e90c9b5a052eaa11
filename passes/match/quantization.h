#pragma once

#include "passes/match/values.h"

namespace onnxfold::match {

bool isQuantize(const Node* node);
bool isDequantize(const Node* node);
/// Whether a DequantizeLinear produces one of the node's inputs, as in a Q/DQ group.
bool readsDequantized(const Node& node);

/// One constant scale, positive and finite, and one constant zero point, for an integer type.
struct Quantization {
  /// For a QuantizeLinear or a DequantizeLinear.
  static std::optional<Quantization> of(const Node& node);

  /// Nothing if the number lies so near a tie that runtimes may round it either way.
  std::optional<double> quantize(double number) const;
  double dequantize(double level) const;
  bool operator==(const Quantization&) const = default;

  double scale = 1, zeroPoint = 0;
  ElementType type = ElementType::UInt8, realType = ElementType::Float;
};

/// Whether quantizing gives back exactly what was dequantized.
bool undoes(const Node& quantize, const Node& dequantize);
/// The number that a constant is, also where it is stored quantized.
std::optional<double> dequantizedScalar(const Value& value);
/// The same value, or equal constants. Null equals null.
bool sameContents(const Value* a, const Value* b);

}  // namespace onnxfold::match
