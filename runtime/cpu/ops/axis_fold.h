#pragma once

#include "runtime/cpu/kernels/row_kernels.h"
#include "runtime/cpu/ops/loop_nest.h"

namespace onnxfold::cpu {

/// A dense tensor seen as [outer, length, inner], where `length` stands for the axes that a kernel runs along.
struct AxisSplit {
  /// The most columns of a span along columns.
  static constexpr int64_t kStrip = 16;

  /// Keeps `preferred` as the order if `axes` are neighbours in it, and else moves them to its end.
  AxisSplit(const Shape& shape, const Ints& preferred, const Ints& axes);

  /// Calls `work(span, offset, result)` on all threads. If `inner` is 1, each row of the span is one run, and else each
  /// column. `offset` is that of the span in the tensor, and `result` the number of its first run.
  template <class Work>
  void forEachSpan(const CpuContext& context, const float* data, double nanosecondsPerElement, const Work& work) const {
    const double cost = nanosecondsPerElement * static_cast<double>(outer * length * inner);
    if (inner == 1) {
      splitRange(context, outer, cost, [&](int64_t first, int64_t end, int) {
        work(RowSpan{data + first * length, length, end - first, length}, first * length, first);
      });
      return;
    }
    const int64_t strips = (inner + kStrip - 1) / kStrip;
    splitRange(context, outer * strips, cost, [&](int64_t first, int64_t end, int) {
      for (int64_t strip = first; strip < end; ++strip) {
        const int64_t slab = strip / strips, column = strip % strips * kStrip, offset = slab * length * inner + column;
        work(RowSpan{data + offset, inner, length, std::min(kStrip, inner - column)}, offset, slab * inner + column);
      }
    });
  }

  /// Writes [outer, inner] results. `centers` is null, or of their shape.
  void fold(const CpuContext& context, Fold kind, const float* data, const float* centers, float* out) const;

  Ints order;
  int64_t outer = 1, length = 1, inner = 1;
};

/// The order of the axes that remain, by their new numbers.
Ints withoutAxes(const Ints& order, const Ints& sortedAxes);

}  // namespace onnxfold::cpu
