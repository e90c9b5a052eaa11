#include "runtime/cpu/ops/conv/window_table.h"

#include "core/base/checked.h"

namespace onnxfold::cpu {

WindowTable::WindowTable(const ConvShape& shape) : shape_(shape), zeros_(shape.inChannels) {
  requireRoomFor(shape.x.kernel * 2 * sizeof(IndexRange));
  for (int64_t tap = 0; tap < shape.x.kernel; ++tap) inside_.push_back(shape.x.outputsInside(tap));
}

void WindowTable::fill(const Image& input, IndexRange pixels, const float** table) const {
  forEachRun(shape_, pixels, [&](const PixelRun& run) { fillRun(input, run, table + run.row, pixels.size()); });
}

GemmRows WindowTable::rowsOf(IndexRange pixels, int64_t group, const float** table) const {
  const int64_t channels = shape_.groupInputs();
  return {.stride = pixels.size(),
          .table = table,
          .offset = group * channels,
          .taps = shape_.taps(),
          .depth = channels,
          .zeros = zeros_.data()};
}

void WindowTable::fillRun(const Image& input, const PixelRun& run, const float** table, int64_t tableStride) const {
  const ConvShape& s = shape_;
  for (int64_t tapZ = 0; tapZ < s.z.kernel; ++tapZ) {
    for (int64_t tapY = 0; tapY < s.y.kernel; ++tapY) {
      const int64_t z = s.z.source(run.z, tapZ), y = s.y.source(run.y, tapY);
      const bool isInside = s.z.contains(z) && s.y.contains(y);
      const int64_t line = run.image * input.imageStride + z * input.zStride + y * input.yStride;
      for (int64_t tapX = 0; tapX < s.x.kernel; ++tapX, table += tableStride) {
        const IndexRange inside = isInside ? inside_[tapX] : IndexRange();
        const int64_t step = s.x.stride * input.xStride;
        int64_t offset = line + s.x.source(run.x.begin, tapX) * input.xStride;
        for (int64_t x = run.x.begin; x < run.x.end; ++x, offset += step) {
          table[x - run.x.begin] = x >= inside.begin && x < inside.end ? input.data + offset : zeros_.data();
        }
      }
    }
  }
}

}  // namespace onnxfold::cpu
