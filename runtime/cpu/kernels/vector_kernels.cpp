#include "runtime/cpu/kernels/vector_kernels.h"

#include <algorithm>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/vector_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

/// In floats.
constexpr int64_t kPrefetchDistance = 512;

/// Dot products with contiguous columns of B.
template <int kRows, int kColumns>
HWY_INLINE void multiplyColumns(const ThinProduct& p, int64_t column) {
  FloatVector sums[kRows][kColumns];
  ONNXFOLD_UNROLLED for (int i = 0; i < kRows * kColumns; ++i) sums[i / kColumns][i % kColumns] = hn::Zero(kFloats);
  const float* b = p.b + column * p.bColumnStride;
  const auto step = [&](int64_t k, int64_t count) HWY_ATTR {
    ONNXFOLD_UNROLLED for (int n = 0; n < kColumns; ++n) {
      __builtin_prefetch(b + n * p.bColumnStride + k + kPrefetchDistance);
      const FloatVector weights = loadSome(b + n * p.bColumnStride + k, count);
      ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][n] =
          hn::MulAdd(loadSome(p.a + r * p.aStride + k, count), weights, sums[r][n]);
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= p.depth; k += kLanes) step(k, kLanes);
  if (k < p.depth) step(k, p.depth - k);
  ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) {
    ONNXFOLD_UNROLLED for (int n = 0; n < kColumns; ++n) p.c[r * p.cStride + column + n] =
        p.alpha * hn::ReduceSum(kFloats, sums[r][n]);
  }
}

/// Weighted sums of contiguous rows of B. The last vector has `lanes` columns.
template <int kRows, int kVectors>
HWY_INLINE void multiplyRows(const ThinProduct& p, int64_t column, int64_t lanes) {
  FloatVector sums[kRows][kVectors];
  ONNXFOLD_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(kFloats);
  const float* b = p.b + column;
  for (int64_t k = 0; k < p.depth; ++k, b += p.bRowStride) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      __builtin_prefetch(b + 8 * p.bRowStride + v * kLanes * 2);
      const FloatVector weights = loadSome(b + v * kLanes, lanes);
      ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][v] =
          hn::MulAdd(hn::Set(kFloats, p.a[r * p.aStride + k]), weights, sums[r][v]);
    }
  }
  ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v)
        storeSome(sums[r][v] * hn::Set(kFloats, p.alpha), p.c + r * p.cStride + column + v * kLanes, lanes);
  }
}

template <int kRows>
void multiplySomeRows(const ThinProduct& p) {
  constexpr int kAtOnce = 4;
  int64_t column = 0;
  if (p.bRowStride == 1) {
    for (; column + kAtOnce <= p.columns; column += kAtOnce) multiplyColumns<kRows, kAtOnce>(p, column);
    for (; column < p.columns; ++column) multiplyColumns<kRows, 1>(p, column);
  } else {
    for (; column + kAtOnce * kLanes <= p.columns; column += kAtOnce * kLanes)
      multiplyRows<kRows, kAtOnce>(p, column, kLanes);
    for (; column < p.columns; column += kLanes) multiplyRows<kRows, 1>(p, column, p.columns - column);
  }
}

void multiplyThin(const ThinProduct& product) {
  for (ThinProduct p = product; p.rows > 0; p.rows -= 3) {
    (p.rows == 1 ? multiplySomeRows<1> : p.rows == 2 ? multiplySomeRows<2> : multiplySomeRows<3>)(p);
    if (p.rows <= 3) break;
    p.a += 3 * p.aStride;
    p.c += 3 * p.cStride;
  }
}

void applyEpilogue(const Epilogue& epilogue, int64_t columns, float* row) {
  if (!epilogue.bias && !epilogue.residual && !epilogue.clamps()) return;
  const FloatVector low = hn::Set(kFloats, epilogue.low), high = hn::Set(kFloats, epilogue.high);
  for (int64_t n = 0; n < columns; n += kLanes) {
    FloatVector sums = loadSome(row + n, columns - n);
    if (epilogue.bias) sums += loadSome(epilogue.bias + n, columns - n);
    if (epilogue.residual) sums += loadSome(epilogue.residual + n, columns - n);
    storeSome(clampVector(sums, low, high), row + n, columns - n);
  }
}

constexpr VectorKernels kVectorKernels{multiplyThin, applyEpilogue};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const VectorKernels& vectorKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kVectorKernels); }

}  // namespace onnxfold::cpu
#endif
