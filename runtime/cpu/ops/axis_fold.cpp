#include "runtime/cpu/ops/axis_fold.h"

namespace onnxfold::cpu {

AxisSplit::AxisSplit(const Shape& shape, const Ints& preferred, const Ints& axes) : order(preferred) {
  bool scattered = false;
  for (int64_t axis : order) {
    if (shape[axis] == 1) continue;
    const bool listed = std::ranges::find(axes, axis) != axes.end();
    scattered |= listed && inner > 1;
    (listed ? length : length > 1 ? inner : outer) *= shape[axis];
  }
  if (!scattered) return;
  order = withInnermost(preferred, axes);
  outer *= inner;
  inner = 1;
}

void AxisSplit::fold(const CpuContext& context, Fold kind, const float* data, const float* centers, float* out) const {
  const RowKernels& kernels = rowKernels(context.isa);
  const auto kernel = inner == 1 ? kernels.foldRows : kernels.foldColumns;
  forEachSpan(context, data, 0.1, [&](const RowSpan& span, int64_t, int64_t result) {
    kernel(kind, span, centers ? centers + result : nullptr, out + result);
  });
}

Ints withoutAxes(const Ints& order, const Ints& sortedAxes) {
  Ints result;
  for (int64_t axis : order) {
    const auto next = std::ranges::lower_bound(sortedAxes, axis);
    if (next == sortedAxes.end() || *next != axis) result.push_back(axis - (next - sortedAxes.begin()));
  }
  return result;
}

}  // namespace onnxfold::cpu
