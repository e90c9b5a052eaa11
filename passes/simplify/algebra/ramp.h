#pragma once

#include "core/ir/graph.h"

namespace onnxfold::algebra {

/// An int64 tensor whose element at (i, j, …) is offset + strides[0] * i + strides[1] * j + …, as Range and
/// broadcasting make them. Exporters spell indexing by position so.
struct Ramp {
  static std::optional<Ramp> of(const Value& value);

  /// Whether it is 0, 1, 2, … in row-major order.
  bool counts() const;

  Dims shape;
  /// 0 for an axis of size 1.
  Dims strides;
  Dim offset;
};

}  // namespace onnxfold::algebra
