#pragma once

#include "core/ops/window.h"
#include "runtime/backend/window_axis.h"
#include "runtime/opencl/ops/slot.h"

namespace onnxfold::opencl {

/// A window of one or two axes over a known input, as two: a 1-D one has height 1.
struct Plane {
  /// The window's pads are explicit; the shapes are [N, C, …].
  static Plane of(const Window& window, const Shape& input, const Shape& output);
  /// Sizes, strides, dilations and pads, under the names that all kernels use.
  void addTo(Launch& launch) const;
  std::string describe() const;
  /// Why the kernels cannot slide it; empty if they can.
  std::string refuse() const;

  WindowAxis y, x;
  /// That of a ConvTranspose: each input pixel adds to a window of the output.
  bool transposed = false;
};

/// [N, C, …] as [image, y, x, channel].
AxisGroups imageAxes(size_t rank);
/// [N, C, …] as [pixel, channel].
AxisGroups pixelAxes(size_t rank);
/// The window with the pads that its auto_pad means for this [N, C, …].
Window resolvedWindow(const Window& window, const Shape& input);

}  // namespace onnxfold::opencl
