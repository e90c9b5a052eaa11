#pragma once

#include <algorithm>
#include <array>

#include "core/tensor/convert.h"
#include "core/tensor/tensor.h"

namespace onnxfold {

/// Hands a tensor of a real type to `visit(first, values)` as doubles, a piece at a time, so that any size will do.
template <class Visit>
void scanElements(const Tensor& tensor, const Visit& visit) {
  constexpr int64_t kPiece = 2048;
  std::array<double, kPiece> buffer;
  const Tensor data = tensor.materialized();
  for (int64_t first = 0; first < data.size(); first += kPiece) {
    const std::span<double> piece(buffer.data(), std::min(kPiece, data.size() - first));
    loadElements(data.type(), data.bytes().data(), first, piece);
    visit(first, std::span<const double>(piece));
  }
}

}  // namespace onnxfold
