#pragma once

#include "core/ops/window.h"
#include "runtime/backend/backend.h"
#include "runtime/backend/window_axis.h"

/// What the operators with a sliding window share. All see three spatial axes, of which the leading ones may be 1.
namespace onnxfold::cpu {

/// Part `index` of `size` items that are cut into `parts` nearly equal ones.
inline IndexRange partOf(int64_t size, int64_t parts, int64_t index) {
  return {size * index / parts, size * (index + 1) / parts};
}

struct WindowShape {
  /// `window` has explicit pads.
  static WindowShape of(const Shape& input, const Shape& output, const Window& window);
  /// Of a Conv or a pool.
  static WindowShape of(const Node& node, const Window& window);

  int64_t taps() const { return z.kernel * y.kernel * x.kernel; }
  /// Whether there is nothing to do along z.
  bool isFlat() const { return z.in == 1 && z.out == 1 && z.kernel == 1 && z.pad == 0; }
  /// Of the whole batch.
  int64_t outPixels() const { return batch * z.out * y.out * x.out; }

  int64_t batch = 1, inChannels = 1, outChannels = 1;
  WindowAxis z, y, x;
};

/// A batch of images, with strides in floats.
struct Image {
  static Image of(const Layout& layout, float* data = nullptr);
  static Image of(const Binding& binding) { return of(binding.layout, binding.host<float>()); }

  float* data = nullptr;
  int64_t imageStride = 0, channelStride = 1, zStride = 0, yStride = 0, xStride = 0;
};

Ints rowMajorOrder(size_t rank);
Ints channelsLastOrder(size_t rank);
/// The distance between rows, if the layout is a matrix of floats when its axes are taken in this order.
std::optional<int64_t> matrixPitch(const Layout& layout, const Ints& order);
/// An input as floats whose `axis` is contiguous: as it lies if that is so, else dense in `order`.
Operand contiguousAlong(const Value& value, size_t axis, const Ints& order, const Lowering& lowering);
/// An input whose channels are contiguous.
Operand pixelOperand(const Value& value, const Lowering& lowering);
/// An input as floats, with any strides.
Operand stridedOperand(const Value& value, const Lowering& lowering);

}  // namespace onnxfold::cpu
