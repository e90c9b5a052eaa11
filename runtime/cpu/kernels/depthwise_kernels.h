#pragma once

#include "runtime/cpu/kernels/gemm_kernels.h"

namespace onnxfold::cpu {

/// One row of the result of a depthwise convolution, for some channels. Strides are in floats, between pixels.
struct DepthwiseRow {
  /// The input rows under the window that are not padding, each at its first pixel.
  const float* const* rows = nullptr;
  int64_t rowCount = 0;
  int64_t inWidth = 0, inStride = 0;
  /// Along the row.
  int64_t taps = 0, stride = 1, dilation = 1, pad = 0;
  /// For each of `rows` and each tap, one block of channels. Those of the next block lie `weightStride` further.
  const float* weights = nullptr;
  int64_t weightStride = 0;
  /// `weights` starts at channel 0, and all else at this one, which is the first of a vector.
  int64_t firstChannel = 0;
  int64_t channels = 0;
  float* out = nullptr;
  int64_t outWidth = 0, outStride = 0;
  Epilogue epilogue;
};

struct DepthwiseKernel {
  /// Channels per block of weights: one or more vectors.
  int64_t block;
  void (*run)(const DepthwiseRow& row);
};

/// For so many taps along the row.
DepthwiseKernel depthwiseKernel(Isa isa, int64_t taps);

}  // namespace onnxfold::cpu
