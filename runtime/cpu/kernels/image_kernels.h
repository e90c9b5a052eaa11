#pragma once

#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

/// A box of at least one pixel whose channels lie contiguously. Strides are in floats.
struct PixelWindow {
  const float* first = nullptr;
  int64_t rows = 0, rowStride = 0, columns = 0, columnStride = 0;
  int64_t channels = 0;
  int64_t planes = 1, planeStride = 0;
};

/// The same for bytes, which are unsigned once the bits `flip` are flipped.
struct ByteWindow {
  const uint8_t* first = nullptr;
  int64_t rows = 0, rowStride = 0, columns = 0, columnStride = 0;
  int64_t channels = 0;
  uint8_t flip = 0;
};

/// From a sum to a byte: round((sum - bias) * scale) + zero, saturated, with the bits `flip` flipped.
struct ByteScaling {
  int32_t bias;
  float scale;
  int32_t zero;
  uint8_t flip;
};

struct ImageKernels {
  /// Per channel. NaN wins.
  void (*largest)(const PixelWindow& window, float* out);
  /// Per channel.
  void (*scaledSum)(const PixelWindow& window, float scale, float* out);
  /// out[i] is the sum over all taps of weights[tap] * sources[tap][i].
  void (*blend)(const float* const* sources, const float* weights, int64_t taps, int64_t count, float* out);
  /// Per channel.
  void (*largestByte)(const ByteWindow& window, uint8_t* out);
  void (*scaledByteSum)(const ByteWindow& window, const ByteScaling& scaling, uint8_t* out);
};

const ImageKernels& imageKernels(Isa isa);

}  // namespace onnxfold::cpu
