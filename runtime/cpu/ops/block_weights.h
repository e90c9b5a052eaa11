#pragma once

#include <optional>

#include "runtime/cpu/kernels/block_kernels.h"
#include "runtime/cpu/ops/context.h"

namespace onnxfold::cpu {

/// The constant right operand of a product, stored in 4 or 8 bits: that of a MatMulNBits, or what a DequantizeLinear
/// gives to a MatMul.
class BlockWeights {
 public:
  static std::optional<BlockWeights> of(const Node& product);

  /// As panels of this width, one after the other. They are packed once per model.
  BlockPanel packed(WeightCache& cache, int64_t width, const CpuContext& context) const;

  int64_t depth = 0, columns = 0;
  /// Without its words.
  BlockPanel format;

 private:
  /// A matrix, with strides in elements.
  struct Table {
    Tensor tensor;
    int64_t rowStride = 0, columnStride = 0;
  };

  static std::optional<BlockWeights> ofMatMulNBits(const Node& node);
  static std::optional<BlockWeights> ofDequantized(const Node& node);
  void packPanel(int64_t first, int64_t width, const std::vector<float>& scales, uint32_t* out) const;

  /// A row of the scales and zero points serves so many rows of levels.
  int64_t rowsPerScale_ = 0;
  Table levels_, scales_, zeros_;
  bool isSigned_ = false;
  /// As MatMulNBits stores them: each column is contiguous, unsigned, and padded to whole blocks.
  bool levelsAreWords_ = false;
};

}  // namespace onnxfold::cpu
