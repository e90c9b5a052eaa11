#pragma once

#include <optional>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// How a value lies in memory. Shapes always keep ONNX's axis order: NHWC is only a matter of strides.
struct Layout {
  /// Row-major.
  static Layout dense(ElementType type, const Shape& shape);
  /// Dense, with axis order[0] outermost.
  static Layout ordered(ElementType type, const Shape& shape, const Ints& order);
  /// Dense, with axis 1 innermost. Row-major below rank 3.
  static Layout channelsLast(ElementType type, const Shape& shape);

  /// Equal in all that matters: the stride of an axis of size 1 does not.
  bool matches(const Layout& other) const;
  /// The axes from outermost to innermost.
  Ints order() const;
  /// No gaps and no repeats, in whichever order.
  bool isDense() const;
  /// The same memory under another shape, if strides can express that.
  std::optional<Layout> reshaped(const Shape& target) const;
  /// The same memory broadcast to `target`, with stride 0 where it repeats.
  Layout broadcastTo(const Shape& target) const;
  int64_t size() const;

  /// As stored. A backend may hold a float16 value as float, and the other way round.
  ElementType type = ElementType::Undefined;
  Shape shape;
  /// In elements; 0 or more. That of an axis of size 1 is arbitrary.
  Ints strides;
};

}  // namespace onnxfold
