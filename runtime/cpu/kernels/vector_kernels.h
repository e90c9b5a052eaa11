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

/// Weights of 4 or 8 bits, for GemmKernels::tileColumns columns. Each block has a scale for each column, perhaps a zero
/// point as a float, and then words of 32 bits. A word holds consecutive levels of one column, the first one lowest.
struct BlockPanel {
  int64_t wordsPerColumn() const { return blockDepth * bits / 32 + (hasZeros ? 2 : 1); }

  const uint32_t* words = nullptr;
  int64_t bits = 4, blockDepth = 0, blocks = 0;
  /// Otherwise they lie in the middle of the levels.
  bool hasZeros = false;
};

struct VectorKernels {
  void (*multiplyThin)(const ThinProduct& product);
  /// Writes at most blocks * blockDepth + 1 floats, which `multiplyBlocks` takes in place of the `depth` of `row`.
  void (*prepareRow)(const BlockPanel& panel, const float* row, int64_t depth, float* prepared);
  void (*multiplyBlocks)(const BlockPanel& panel, const float* prepared, int64_t columns, float* out);
  /// All blocks, as a PanelProduct of so many columns wants them.
  void (*decodeBlocks)(const BlockPanel& panel, int64_t columns, float* out);
  /// For the first row, which holds finished sums.
  void (*applyEpilogue)(const Epilogue& epilogue, int64_t columns, float* row);
};

const VectorKernels& vectorKernels(Isa isa);

}  // namespace onnxfold::cpu
