#pragma once

#include "passes/match/values.h"

namespace onnxfold::match {

/// Whether quantizing gives back exactly what was dequantized.
bool undoes(const Node& quantize, const Node& dequantize);
/// The number that a constant is, also where it is stored quantized.
std::optional<double> dequantizedScalar(const Value& value);
/// The same value, or equal constants. Null equals null.
bool sameContents(const Value* a, const Value* b);

}  // namespace onnxfold::match
