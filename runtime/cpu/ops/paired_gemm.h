#pragma once

#include "runtime/cpu/kernels/paired_kernels.h"
#include "runtime/cpu/ops/fused_output.h"
#include "runtime/cpu/ops/gemm.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {

/// A product with constant weights, by the kernels of paired_kernels.h.
class PairedGemm {
 public:
  /// Follows the name of a method that uses it.
  static constexpr const char* kNote = ", paired";

  /// Nothing where it would not be faster. That does not depend on the rows, so that all plans share the weights.
  static std::optional<PairedGemm> make(const CpuContext& context, int64_t rows, int64_t depth, int64_t columns);

  /// In floats.
  int64_t packedSize() const;
  int64_t scratchPerWorker() const { return blockRows() * static_cast<int64_t>(sizeof(PairedRow) / sizeof(float)); }
  void pack(const MatrixView& weights, float* out) const;

  /// The result is cut into blocks, of at most `blockRows` rows.
  int64_t blocks() const { return rowParts_ * panelParts_; }
  int64_t blockRows() const;
  IndexRange rowsOf(int64_t block) const;
  double nanoseconds() const;
  /// `a` has the rows of that block.
  void multiply(int64_t block, const GemmRows& a, const float* packed, const FusedOutput& output, float* scratch) const;

 private:
  PairedGemm(const CpuContext& context, const PairedKernels& kernels, int64_t rows, int64_t depth, int64_t columns);

  /// The weights lie by parts of the depth: the factors of its steps, and then its panels.
  int64_t partSize() const;

  CpuContext context_;
  const PairedKernels* kernels_;
  int64_t rows_, depth_, columns_, panels_;
  int64_t depthParts_, partDepth_, rowParts_ = 1, panelParts_ = 1;
};

}  // namespace onnxfold::cpu
