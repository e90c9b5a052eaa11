#pragma once

#include <cstdint>

namespace onnxfold {

/// The numbers from `begin` up to, and without, `end`.
struct IndexRange {
  int64_t size() const { return end - begin; }

  int64_t begin = 0, end = 0;
};

/// One axis of a sliding window over an input of known size.
struct WindowAxis {
  /// The input that a tap of an output reads. It is padding if outside of [0, in).
  int64_t source(int64_t output, int64_t tap) const { return output * stride + tap * dilation - pad; }
  bool contains(int64_t position) const { return position >= 0 && position < in; }
  /// The taps of an output that read no padding.
  IndexRange tapsInside(int64_t output) const;
  /// The outputs for which a tap reads no padding.
  IndexRange outputsInside(int64_t tap) const;
  /// Whether some output reads only padding.
  bool hasEmptyWindow() const;

  int64_t in = 1, out = 1, kernel = 1, stride = 1, dilation = 1, pad = 0, padEnd = 0;
};

}  // namespace onnxfold
