#include "runtime/cpu/ops/image.h"

#include <algorithm>
#include <numeric>

#include "core/base/checked.h"

namespace onnxfold::cpu {

WindowShape WindowShape::of(const Shape& input, const Shape& output, const Window& window) {
  // Throws if the taps are more than can be counted.
  elementCount(window.kernel);
  WindowShape shape{.batch = input[0], .inChannels = input[1], .outChannels = output[1]};
  WindowAxis* axes[] = {&shape.z, &shape.y, &shape.x};
  for (size_t i = 0; i < window.rank(); ++i) {
    *axes[3 - window.rank() + i] = {input[i + 2],        output[i + 2],       window.kernel[i], window.strides[i],
                                    window.dilations[i], window.padsBegin[i], window.padsEnd[i]};
  }
  return shape;
}

WindowShape WindowShape::of(const Node& node, const Window& window) {
  const Shape input = shapeOf(node.input(0));
  return of(input, shapeOf(node.output()), window.withExplicitPads(Dims(input.begin() + 2, input.end())).value());
}

Image Image::of(const Layout& layout, float* data) {
  const size_t rank = layout.shape.size();
  const auto stride = [&](size_t fromBack) { return rank >= fromBack + 2 ? layout.strides[rank - fromBack] : 0; };
  return {data, layout.strides[0], layout.shape[1] == 1 ? 1 : layout.strides[1], stride(3), stride(2), stride(1)};
}

Ints rowMajorOrder(size_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Ints channelsLastOrder(size_t rank) {
  Ints order = rowMajorOrder(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::optional<int64_t> matrixPitch(const Layout& layout, const Ints& order) {
  const int64_t columns = layout.shape[order.back()];
  if (layout.type != ElementType::Float || (columns > 1 && layout.strides[order.back()] != 1)) return std::nullopt;
  int64_t pitch = columns, rows = 1;
  for (size_t i = order.size() - 1; i-- > 0;) {
    const int64_t size = layout.shape[order[i]], stride = layout.strides[order[i]];
    if (size == 1) continue;
    if (rows == 1) pitch = stride;
    if (stride != pitch * rows) return std::nullopt;
    rows *= size;
  }
  return pitch;
}

Operand contiguousAlong(const Value& value, size_t axis, const Ints& order, const Lowering& lowering) {
  const Layout now = lowering.layoutOf(value);
  if (now.type == ElementType::Float && (now.shape[axis] == 1 || now.strides[axis] == 1)) return {&value, now};
  return {&value, Layout::ordered(ElementType::Float, now.shape, order)};
}

Operand pixelOperand(const Value& value, const Lowering& lowering) {
  return contiguousAlong(value, 1, channelsLastOrder(shapeOf(value).size()), lowering);
}

Operand stridedOperand(const Value& value, const Lowering& lowering) {
  const Layout now = lowering.layoutOf(value);
  return {&value, now.type == ElementType::Float ? now : Layout::ordered(ElementType::Float, now.shape, now.order())};
}

}  // namespace onnxfold::cpu
