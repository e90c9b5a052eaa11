#pragma once

#include <cstddef>

#include "runtime/cpu/kernels/gemm_kernels.h"

/// The float product C = A * B on one thread. B is packed, A is read in place. Nothing here allocates.
namespace onnxfold::cpu {

/// Element (row, column) lies at data[row * rowStride + column * columnStride].
struct MatrixView {
  const float* data = nullptr;
  int64_t rowStride = 0, columnStride = 1;
};

/// A right operand of `depth` rows, as panels of columns that lie one after the other. It does not own its weights.
struct PackedMatrix {
  PackedMatrix() = default;
  PackedMatrix(Isa isa, int64_t depth, int64_t columns);

  /// In weights; a multiple of the vector size.
  int64_t size() const;
  int64_t panels() const;
  /// How many panels make a slab: enough columns for a tile epilogue to be efficient, few enough to stay in L1.
  int64_t slabPanels() const { return GemmKernels::kMaxTileColumns / panelWidth; }
  /// The columns of `count` panels from `first` on, as a matrix. They start at column first * panelWidth.
  PackedMatrix slice(int64_t first, int64_t count) const;
  /// Fills size() floats at `out`, best aligned to 64 bytes, and points `data` at them. Any strides will do.
  void pack(const MatrixView& source, float* out);
  /// The same for one panel of float16, which need not be aligned. `data` stays as it is.
  void packHalfPanel(const std::byte* source, int64_t rowStride, int64_t columnStride, int64_t panel,
                     uint16_t* out) const;

  const GemmKernels* kernels = nullptr;
  WeightPointer data;
  int64_t depth = 0, columns = 0;
  /// The last panel may be narrower.
  int64_t panelWidth = 0;
  /// It is likely to be read from memory, not from a cache. A slice is as its whole.
  bool isLarge = false;
};

/// `a.taps * a.depth` is b's depth. The rows of `a` should fit in half of the L2 cache.
void multiply(const GemmRows& a, int64_t rows, const PackedMatrix& b, float* c, int64_t cStride,
              const Epilogue& epilogue = {});

inline void multiply(const float* a, int64_t aStride, int64_t rows, const PackedMatrix& b, float* c, int64_t cStride,
                     const Epilogue& epilogue = {}) {
  multiply({.data = a, .stride = aStride, .depth = b.depth}, rows, b, c, cStride, epilogue);
}

}  // namespace onnxfold::cpu
