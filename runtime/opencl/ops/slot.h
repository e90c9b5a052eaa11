#pragma once

#include <functional>
#include <optional>

#include "runtime/opencl/device/launch.h"

namespace onnxfold::opencl {

/// A kernel's axes. Each runs over the listed axes of a tensor, outermost first; one with none has size 1.
using AxisGroups = std::vector<Ints>;

/// begin, begin + 1, …, end - 1.
Ints axesFrom(int64_t begin, int64_t end);
/// The axes of all groups in a row.
Ints flattened(const AxisGroups& groups);
/// These axes of the layout, from the outermost in memory on.
Ints inMemoryOrder(const Layout& layout, const Ints& axes);
/// The layout with one axis per group, if strides can express that. Axes in no group must have size 1.
std::optional<Layout> fold(const Layout& layout, const AxisGroups& groups);

/// What a kernel is prepared with.
struct Binder {
  Queue& queue;
  const KernelBindings& bindings;
  /// No work-group may be larger.
  int groupLimit;
};

/// A view of a tensor whose place in memory is known only when the kernel is prepared.
class Slot {
 public:
  Slot() = default;
  Slot(Layout layout, std::function<Binding(const Binder&)> bind)
      : layout_(std::move(layout)), bind_(std::move(bind)) {}

  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape; }
  Binding bind(const Binder& binder) const { return bind_(binder); }

  /// These throw where strides cannot express the view.
  Slot folded(const AxisGroups& groups) const;
  Slot reshaped(const Shape& shape) const;
  Slot broadcastTo(const Shape& shape) const;
  /// With `parts` as a new axis in front of what remains of `axis`.
  Slot split(size_t axis, int64_t parts) const;
  /// `view` runs again when the kernel is prepared, so it must own what it captures.
  Slot viewed(const std::function<std::optional<Layout>(const Layout&)>& view) const;

 private:
  Layout layout_;
  std::function<Binding(const Binder&)> bind_;
};

/// Device memory that `pack` fills from the tensor, once per model. `format` names all else that `pack` depends on.
Slot packedSlot(const Tensor& source, const std::string& format, const Layout& layout,
                std::function<void(const Tensor& source, std::span<std::byte> out)> pack);
/// The tensor on the device, dense in this order of its axes; row-major if there is none.
Slot constantSlot(const Tensor& tensor, const Ints& order = {});

}  // namespace onnxfold::opencl
