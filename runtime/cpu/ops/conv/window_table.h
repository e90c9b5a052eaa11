#pragma once

#include "runtime/cpu/ops/conv/conv_method.h"

namespace onnxfold::cpu {

/// Output pixels that follow each other in one row of one image.
struct PixelRun {
  int64_t image, z, y;
  IndexRange x;
  /// The place of the first one in its block.
  int64_t row;
};

template <class Visit>
void forEachRun(const WindowShape& shape, IndexRange pixels, const Visit& visit) {
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t line = pixel / shape.x.out, x = pixel % shape.x.out, plane = line / shape.y.out;
    const int64_t count = std::min(shape.x.out - x, pixels.end - pixel);
    visit(PixelRun{plane / shape.z.out, plane % shape.z.out, line % shape.y.out, {x, x + count}, pixel - pixels.begin});
    pixel += count;
  }
}

/// The address of the input under each tap of some output pixels.
class WindowTable {
 public:
  explicit WindowTable(const ConvShape& shape);

  void fill(const Image& input, IndexRange pixels, const float** table) const;
  /// Of a table that is filled.
  GemmRows rowsOf(IndexRange pixels, int64_t group, const float** table) const;

 private:
  void fillRun(const Image& input, const PixelRun& run, const float** table, int64_t tableStride) const;

  ConvShape shape_;
  /// What padding reads.
  std::vector<float> zeros_;
  /// For each tap along a row.
  std::vector<IndexRange> inside_;
};

}  // namespace onnxfold::cpu
