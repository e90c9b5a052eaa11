#pragma once

#include <array>

#include "runtime/cpu/ops/context.h"

namespace onnxfold::cpu {

/// The loops that walk a few strided operands together. Axes of size 1 are dropped, and neighbours are merged.
struct LoopNest {
  /// In elements, one per operand.
  using Offsets = std::array<int64_t, 4>;
  struct Axis {
    int64_t size = 1;
    Offsets strides{};
  };

  LoopNest() = default;
  /// Walks the axes of `shape` that `order` lists, outermost first.
  LoopNest(const Shape& shape, const Ints& order, const std::vector<Ints>& strides);

  int64_t size() const;
  /// Removes an axis, to be walked by the caller. If there is none, it gives one of size 1.
  Axis takeInnermost();
  Offsets offsetsAt(int64_t index) const;

  /// Outermost first.
  std::vector<Axis> axes;
};

/// `first`, `first + 1`, … up to but not including `end`.
Ints axisRange(int64_t first, int64_t end);
/// `order` without the `inner` axes, and then these.
Ints withInnermost(const Ints& order, const Ints& inner);

/// Calls `work(first, end, worker)` on even shares of [0, count), as many as `nanoseconds` of work are worth.
template <class Work>
void splitRange(const CpuContext& context, int64_t count, double nanoseconds, const Work& work) {
  const int64_t tasks = std::min(count, context.tasksFor(nanoseconds));
  context.pool.parallelFor(
      tasks, [&](int64_t task, int worker) { work(count * task / tasks, count * (task + 1) / tasks, worker); });
}

}  // namespace onnxfold::cpu
