#pragma once

#include "core/ops/window.h"
#include "runtime/reference/arrays.h"

namespace onnxfold::reference {

/// A window's walk over the spatial axes of one image, worked out from the spec and not by Window's methods.
struct Sliding {
  /// Resolves auto_pad and counts the positions.
  static Sliding over(const Shape& image, const Window& window);
  /// The walk whose adjoint is a transposed convolution of an input of shape `positions`.
  static Sliding transposed(const Shape& positions, const Window& window, const Ints& outputPadding,
                            const Ints& outputShape);

  Shape image, positions;
  /// With explicit pads.
  Window window;
};

/// For one block of window positions at a time: the pixel that each tap reads.
class Taps {
 public:
  /// In place of a pixel: in the padding, or, with ceil_mode, even beyond it.
  static constexpr int64_t kPadding = -1, kBeyond = -2;

  /// Blocks are so small that `channels` values for each tap and position stay in the cache.
  Taps(const Sliding& sliding, int64_t channels);

  /// Moves on to the first or the next block. False if there is none.
  bool next();
  int64_t perWindow() const { return perWindow_; }
  int64_t capacity() const { return capacity_; }
  /// The block's first position, and how many it has.
  int64_t first() const { return first_; }
  int64_t count() const { return count_; }
  /// perWindow() rows of count() pixels.
  const int64_t* pixels() const { return pixels_.data(); }

 private:
  int64_t pixelAt(const int64_t* corner, const Ints& tap) const;

  const Sliding& sliding_;
  int64_t perWindow_, total_, capacity_, first_ = 0, count_ = 0;
  Ints position_, corners_, strides_;
  Integers pixels_;
};

}  // namespace onnxfold::reference
