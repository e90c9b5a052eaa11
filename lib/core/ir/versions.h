#pragma once

#include <cstdint>

namespace onnxfold {

/// The lowest IR version from 4 on that can hold an ai.onnx opset.
constexpr int64_t irVersionFor(int opset) {
  if (opset >= 25) return opset >= 28 ? 14 : 13;
  if (opset >= 23) return opset - 12;
  if (opset >= 19) return opset >= 21 ? 10 : 9;
  if (opset >= 12) return opset >= 15 ? 8 : 7;
  return opset >= 9 ? opset - 5 : 4;
}

}  // namespace onnxfold
