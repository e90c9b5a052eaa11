#pragma once

#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

/// Products of floats with weights that are quantized in blocks.
namespace onnxfold::cpu {

/// Weights of 4 or 8 bits, for GemmKernels::tileColumns columns. Each block has a scale for each column, perhaps a zero
/// point as a float, and then words of 32 bits. A word holds consecutive levels of one column, the first one lowest.
struct BlockPanel {
  int64_t wordsPerColumn() const { return blockDepth * bits / 32 + (hasZeros ? 2 : 1); }
  /// In floats, what `prepareRow` may write.
  int64_t preparedSize() const { return blocks * blockDepth / 8 * 9 + 16; }

  const uint32_t* words = nullptr;
  int64_t bits = 4, blockDepth = 0, blocks = 0;
  /// Otherwise they lie in the middle of the levels.
  bool hasZeros = false;
};

struct BlockKernels {
  /// Writes what `multiplyRow` takes in place of the `depth` floats of `row`.
  void (*prepareRow)(const BlockPanel& panel, const float* row, int64_t depth, float* prepared);
  void (*multiplyRow)(const BlockPanel& panel, const float* prepared, int64_t columns, float* out);
  /// All blocks, as a PanelProduct of so many columns wants them.
  void (*decode)(const BlockPanel& panel, int64_t columns, float* out);
};

const BlockKernels& blockKernels(Isa isa);

}  // namespace onnxfold::cpu
