#pragma once

#include "runtime/cpu/ops/integer_layer.h"

namespace onnxfold::cpu {

/// im2col for NHWC bytes: what lies under the window at each output pixel, tap by tap.
class ByteIm2col {
 public:
  /// `gather` may write this many bytes past its last row.
  static constexpr int64_t kSlack = 16;

  explicit ByteIm2col(const IntegerLayer& layer);

  /// Whether each patch is just one pixel of the input, in order.
  bool isIdentity() const;
  /// One row for each of `count` pixels from `first` on, counted over the batch. Padding reads `zero`.
  void gather(const uint8_t* input, uint8_t zero, int64_t group, int64_t first, int64_t count, uint8_t* out,
              int64_t pitch) const;

 private:
  void gatherAtBorder(const uint8_t* image, uint8_t zero, int64_t top, int64_t left, uint8_t* out) const;

  ImageShape in_, out_;
  Window window_;
  /// Of one group.
  int64_t channels_;
  /// Where the contiguous runs of a patch start, from its first tap.
  Ints runOffsets_;
  int64_t runBytes_;
};

}  // namespace onnxfold::cpu
