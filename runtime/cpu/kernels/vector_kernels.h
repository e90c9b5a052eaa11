#pragma once

#include "runtime/cpu/kernels/gemm_kernels.h"

/// Products of so few rows that they take as long as reading the weights does.
namespace onnxfold::cpu {

/// C = alpha * A * B, with B read in place. The rows of A are contiguous, and so are the rows or the columns of B.
struct ThinProduct {
  static constexpr int64_t kMaxRows = 8;

  const float *a = nullptr, *b = nullptr;
  float* c = nullptr;
  int64_t rows = 0, depth = 0, columns = 0;
  int64_t aStride = 0, bRowStride = 0, bColumnStride = 0, cStride = 0;
  float alpha = 1;
};

struct VectorKernels {
  void (*multiplyThin)(const ThinProduct& product);
  /// For the first row, which holds finished sums.
  void (*applyEpilogue)(const Epilogue& epilogue, int64_t columns, float* row);
};

const VectorKernels& vectorKernels(Isa isa);

}  // namespace onnxfold::cpu
