#pragma once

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

/// The transforms of Winograd's F(m x m, 3 x 3). A transformed tile has (m + 2)^2 points, which lie `pointStride`
/// floats apart. All work on whole vectors of channels.
struct WinogradKernels {
  /// From nine runs of `channels` floats that lie one after the other.
  void (*transformWeights)(const float* weights, int64_t channels, float* points, int64_t pointStride);
  /// From (m + 2)^2 pixels, row by row.
  void (*transformInput)(const float* const* pixels, int64_t channels, float* points, int64_t pointStride);
  void (*transformOutput)(const float* points, int64_t pointStride, const WinogradTarget& target);
};

/// `tile` is m: 2 or 4.
const WinogradKernels& winogradKernels(Isa isa, int64_t tile);

}  // namespace onnxfold::cpu
