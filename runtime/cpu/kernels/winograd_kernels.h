#pragma once

#include <span>

#include "runtime/cpu/kernels/gemm_kernels.h"

namespace onnxfold::cpu {

/// Where a tile of the result goes. Strides are in floats.
struct WinogradTarget {
  float* out = nullptr;
  int64_t pixelStride = 0;
  /// Pixels from one row of the image to the next.
  int64_t imageWidth = 0;
  /// The part of the tile that lies inside the image.
  int64_t rows = 0, columns = 0;
  int64_t channels = 0;
  /// At the tile's first pixel.
  Epilogue epilogue;
};

/// Along one axis.
struct WinogradAxis {
  int64_t points() const { return outputs + taps - 1; }

  int64_t outputs, taps;
};

/// The transforms of one variant of Winograd's method. The points of a transformed tile lie `pointStride` floats
/// apart. All work on whole vectors of channels.
struct WinogradKernels {
  static constexpr int64_t kMaxPoints = 36;
  int64_t points() const { return y.points() * x.points(); }

  WinogradAxis y, x;
  /// From one run of `channels` floats per tap, which lie one after the other.
  void (*transformWeights)(const float* weights, int64_t channels, float* points, int64_t pointStride);
  /// From one pixel per point, row by row.
  void (*transformInput)(const float* const* pixels, int64_t channels, float* points, int64_t pointStride);
  void (*transformOutput)(const float* points, int64_t pointStride, const WinogradTarget& target);
};

/// Of two variants for one window, that with the smaller tile comes first.
std::span<const WinogradKernels> winogradKernels(Isa isa);

}  // namespace onnxfold::cpu
