#pragma once

#include "core/ops/op_view.h"

namespace onnxfold {

enum class AutoPad { NotSet, Valid, SameUpper, SameLower };

/// The sliding window of a convolution or a pool. Every list has one entry per spatial axis.
struct Window {
  /// Stride and dilation 1, no padding.
  static Window ofKernel(Ints kernel);

  size_t rank() const { return kernel.size(); }
  /// From the first tap to the last: (kernel - 1) * dilation + 1.
  int64_t extent(size_t axis) const;
  bool hasPads() const;
  /// With ceil_mode, a last window that would start in the end padding is dropped.
  Dim outputSize(size_t axis, const Dim& inputSize) const;
  /// The same window with explicit pads in place of auto_pad. Nothing if they depend on a size that is not known.
  std::optional<Window> withExplicitPads(const Dims& spatialSizes) const;

  bool operator==(const Window&) const = default;

  Ints kernel, strides, dilations, padsBegin, padsEnd;
  AutoPad autoPad = AutoPad::NotSet;
  bool ceilMode = false;
};

}  // namespace onnxfold
