#include "runtime/opencl/ops/slot.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/tensor/transform.h"

namespace onnxfold::opencl {

Ints axesFrom(int64_t begin, int64_t end) {
  Ints axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Ints flattened(const AxisGroups& groups) {
  Ints axes;
  for (const Ints& group : groups) axes.insert(axes.end(), group.begin(), group.end());
  return axes;
}

Ints inMemoryOrder(const Layout& layout, const Ints& axes) {
  Ints order = layout.order();
  std::erase_if(order, [&](int64_t axis) { return std::ranges::find(axes, axis) == axes.end(); });
  return order;
}

std::optional<Layout> fold(const Layout& layout, const AxisGroups& groups) {
  Layout result{.type = layout.type};
  for (const Ints& group : groups) {
    int64_t size = 1, stride = 0;
    for (const int64_t axis : group) {
      if (layout.shape[axis] == 1) continue;
      if (size > 1 && stride != layout.strides[axis] * layout.shape[axis]) return std::nullopt;
      size *= layout.shape[axis];
      stride = layout.strides[axis];
    }
    result.shape.push_back(size);
    result.strides.push_back(stride);
  }
  return result;
}

Slot Slot::viewed(const std::function<std::optional<Layout>(const Layout&)>& view) const {
  const auto apply = [view](const Layout& layout) {
    std::optional<Layout> result = view(layout);
    if (!result) unsupported("an OpenCL kernel cannot read ", layout.shape, " with strides ", layout.strides);
    return *std::move(result);
  };
  return {apply(layout_), [apply, bind = bind_](const Binder& binder) {
            Binding binding = bind(binder);
            binding.layout = apply(binding.layout);
            return binding;
          }};
}

Slot Slot::folded(const AxisGroups& groups) const {
  return viewed([groups](const Layout& layout) { return fold(layout, groups); });
}

Slot Slot::reshaped(const Shape& shape) const {
  return viewed([shape](const Layout& layout) { return layout.reshaped(shape); });
}

Slot Slot::broadcastTo(const Shape& shape) const {
  return viewed([shape](const Layout& layout) { return layout.broadcastTo(shape); });
}

Slot Slot::split(size_t axis, int64_t parts) const {
  return viewed([axis, parts](Layout layout) {
    layout.shape[axis] /= parts;
    layout.strides.insert(layout.strides.begin() + axis, layout.strides[axis] * layout.shape[axis]);
    layout.shape.insert(layout.shape.begin() + axis, parts);
    return layout;
  });
}

Slot packedSlot(const Tensor& source, const std::string& format, const Layout& layout,
                std::function<void(const Tensor&, std::span<std::byte>)> pack) {
  return {layout, [=, pack = std::move(pack)](const Binder& binder) {
            Memory& memory = binder.bindings.weights.packed({source}, "opencl " + format, [&] {
              const AlignedBuffer packed(storageBytes(layout.type, layout.size()));
              pack(source.materialized(), packed.bytes());
              return binder.queue.upload(packed.bytes());
            });
            return Binding{&memory, 0, layout};
          }};
}

Slot constantSlot(const Tensor& tensor, const Ints& order) {
  const Layout layout =
      Layout::ordered(tensor.type(), tensor.shape(), order.empty() ? axesFrom(0, tensor.rank()) : order);
  return packedSlot(tensor, cat(layout.shape, layout.strides), layout,
                    [layout](const Tensor& source, std::span<std::byte> out) {
                      copyStrided(layout.shape, storageBytes(layout.type, 1), source.bytes().data(),
                                  denseStrides(layout.shape), out.data(), layout.strides);
                    });
}

}  // namespace onnxfold::opencl
