#pragma once

#include <cstddef>

#include "runtime/cpu/kernels/integer_kernels.h"

namespace onnxfold::cpu {

/// Element (step, column) lies at data[step * depthStride + column * columnStride].
struct ByteMatrix {
  const uint8_t* data = nullptr;
  int64_t depthStride = 0, columnStride = 0;
  bool isSigned = true;
  /// One per column.
  const int32_t* zeros = nullptr;
};

/// How a matrix of weights is packed: panels of columns, one after the other, and then each column's sum, less its
/// zero points. Pairs have the zero point taken off; quads are only made signed.
class IntegerPacking {
 public:
  IntegerPacking(const IntegerGemmKernels& kernels, int64_t depth, int64_t columns);

  int64_t groups() const { return groups_; }
  int64_t panels() const { return (columns_ + kernels_->tileColumns - 1) / kernels_->tileColumns; }
  /// These count int32_t.
  int64_t panelOffset(int64_t panel) const { return panel * kernels_->tileColumns * groups_; }
  int64_t sumsOffset() const { return padded(columns_) * groups_; }
  int64_t size() const { return sumsOffset() + padded(columns_); }

  void pack(const ByteMatrix& source, int32_t* out) const;

 private:
  int64_t padded(int64_t columns) const { return (columns + kernels_->lanes - 1) / kernels_->lanes * kernels_->lanes; }
  template <class Element>
  void packPanel(const ByteMatrix& source, int64_t panel, int32_t* out) const;

  const IntegerGemmKernels* kernels_;
  int64_t depth_, columns_, groups_;
};

}  // namespace onnxfold::cpu
