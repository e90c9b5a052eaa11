#pragma once

#include "runtime/cpu/ops/image.h"

namespace onnxfold::cpu {

struct Pooling {
  /// One output's part of an axis.
  struct Span {
    /// The first input, the number of inputs, and what an average divides by.
    int64_t first, count, divisor;
  };

  /// Nothing if the node, whose input has 3 to 5 axes, is no pool over the spatial ones.
  static std::optional<Pooling> of(const Node& node);
  bool hasEmptyWindow() const {
    return shape.z.hasEmptyWindow() || shape.y.hasEmptyWindow() || shape.x.hasEmptyWindow();
  }
  /// For each output along one of the shape's axes.
  std::vector<Span> spansOf(const WindowAxis& axis) const;

  WindowShape shape;
  bool takesLargest = false, countsPadding = false;
};

}  // namespace onnxfold::cpu
