#pragma once

#include "runtime/cpu/kernels/gemm_kernels.h"
#include "runtime/cpu/ops/context.h"
#include "runtime/cpu/ops/tile_epilogue.h"

namespace onnxfold::cpu {

/// What a node adds to its own sums.
struct OwnTerms {
  /// One value per column, or one for all. If it is computed, it has one per column and its scale is 1.
  const Value* bias = nullptr;
  float biasScale = 1;
  /// Of the result's shape.
  const Value* residual = nullptr;
  /// The kernel fills the result with something before it adds its sums to it.
  bool accumulates = false;
  ActivationParams activation;
};

/// The result of a product as a matrix, and all that follows it in one step: an Epilogue, and the TileEpilogue for
/// the rest.
class FusedOutput {
 public:
  FusedOutput(const Value& result, Ints order, const OwnTerms& own, const Lowering& lowering,
              const CpuContext& context);

  /// What the step writes in place of the result.
  Operand operand() const;
  /// Appends the absorbed nodes and their inputs. The node of the result must be listed already.
  void addTo(Step& step, const Lowering& lowering);
  /// `output` is null if the result stays inside the kernel.
  void prepare(std::span<const Binding> inputs, const Binding* output);

  float* at(int64_t row, int64_t column) const { return data_ + row * pitch_ + column; }
  int64_t pitch() const { return pitch_; }
  Epilogue epilogue(int64_t row, int64_t column) const { return epilogue_.at(row, column); }
  /// Does all that the epilogue has not done to a part of the result.
  void finish(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    finish({at(row, column), pitch_, row, rows, column, columns});
  }
  void finish(const Tile& tile) const {
    if (hasTileEpilogue_) tileEpilogue_.apply(tile);
  }

 private:
  void takeBias(const OwnTerms& own, int64_t columns);

  Ints order_;
  TileEpilogue tileEpilogue_;
  bool hasTileEpilogue_ = false;
  AlignedBuffer constantBias_;
  const Value *computedBias_ = nullptr, *residual_ = nullptr;
  size_t biasInput_ = 0, residualInput_ = 0;
  Epilogue epilogue_;
  float* data_ = nullptr;
  int64_t pitch_ = 0;
};

}  // namespace onnxfold::cpu
