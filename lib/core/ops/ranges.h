#pragma once

#include "core/ops/op_view.h"

/// The values that an operator's output can take.
namespace onnxfold {

/// The smallest range that holds both.
Range hull(const Range& a, const Range& b);
/// The input's range, cut to what its type can hold.
Range rangeOf(const Facts& facts);
/// For a sum or a mean of values from this range: rounding may pass its bounds, but keeps the sign.
Range keepingSign(const Range& range);
/// For a function that kernels approximate: ONNX Runtime's Tanh reaches 1.0000002. They do keep the sign.
Range approximated(const Range& range, ElementType type);
/// Of an elementwise operator whose output has this type.
Range elementwiseRange(const OpView& view, ElementType type);

}  // namespace onnxfold
