// The microkernel of every float product. Like Highway's own headers, this one is read once per instruction set.
#if defined(ONNXFOLD_GEMM_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXFOLD_GEMM_MICROKERNEL_INL_H
#undef ONNXFOLD_GEMM_MICROKERNEL_INL_H
#else
#define ONNXFOLD_GEMM_MICROKERNEL_INL_H
#endif

#include <algorithm>

#include "runtime/cpu/kernels/gemm_kernels.h"
#include "runtime/cpu/kernels/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {

// NEON holds four steps of each row in a register, which leaves room for five rows.
inline constexpr int kTileRows = kIsNeon ? 5 : 6;
inline constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
/// Steps of depth per iteration of the inner loop, and per prefetch.
inline constexpr int kSteps = kLanes == 16 ? 2 : 4;
inline constexpr int64_t kCacheLine = 64;

/// Walks through the next block of weights, by at most a line per iteration.
struct Prefetcher {
  HWY_INLINE void advance() {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    address += step;
  }

  /// No pointer, since it may run past the end of the weights.
  uintptr_t address, step;
};

/// Whether a last vector that is at most half full gets arithmetic of half the width. That takes half the time where
/// 512 bits go through the multipliers in two passes, and no more elsewhere.
inline constexpr bool kHasHalfVectors = kLanes == 16;

HWY_INLINE void addLowerProduct(FloatVector& sum, FloatVector a, FloatVector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 && HWY_COMPILER_GCC
  asm volatile("vfmadd231ps %t2, %t1, %t0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  addProduct(sum, a, b);
#endif
}

HWY_INLINE FloatVector loadWeights(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE FloatVector loadWeights(const uint16_t* from) { return fromHalves(hn::LoadU(kHalfBits, from)); }
HWY_INLINE FloatVector loadWeights(const hwy::bfloat16_t* from) {
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<hwy::bfloat16_t, FloatTag>(), from));
}

/// For a product of few rows, which takes as long as reading its weights does. The hardware alone looks less far ahead.
template <int kBytes>
HWY_INLINE void streamWeights(const void* now) {
  constexpr uintptr_t kDistance = 6 << 10;
  ONNXFOLD_UNROLLED for (int line = 0; line < kBytes; line += kCacheLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(now) + kDistance + line));
  }
}

/// With `kSets` above 1, the steps of an iteration go to several sets of sums, which are added at the end.
template <class Weight, int kRows, int kVectors, bool kEndsInHalf, int kSets>
struct GemmMicrokernel {
  static constexpr int64_t kWidth = kVectors * kLanes;
  using Sums = FloatVector[kRows][kVectors];

  /// The columns that a vector holds. Only the last may have fewer than all its lanes.
  static HWY_INLINE int64_t lanesOf(int v, int64_t columns) { return v < kVectors - 1 ? kLanes : columns - v * kLanes; }

  HWY_INLINE void start(const PanelProduct& p, int64_t row) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const FloatVector bias = p.epilogue.bias ? hn::LoadU(kFloats, p.epilogue.bias + v * kLanes) : hn::Zero(kFloats);
      ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    if (!p.resumes) return;
    const float* c = p.c + row * p.cStride;
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r, c += p.cStride) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = loadSome(c + v * kLanes, lanesOf(v, p.columns));
    }
  }

  static HWY_INLINE void step(Sums& sums, const float* const (&a)[kRows], int64_t k, const Weight* b) {
    FloatVector weights[kVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = loadWeights(b + v * kLanes);
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) {
      const FloatVector x = hn::Set(kFloats, a[r][k]);
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        if (kEndsInHalf && v == kVectors - 1) {
          addLowerProduct(sums[r][v], x, weights[v]);
        } else {
          addProduct(sums[r][v], x, weights[v]);
        }
      }
    }
  }

#if HWY_ARCH_ARM_A64
  template <int kLane>
  HWY_INLINE void stepByLane(const FloatVector (&x)[kRows], const Weight* b) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const FloatVector weight = loadWeights(b + kLane * kWidth + v * kLanes);
      ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) addProductByLane<kLane>(sums[r][v], weight, x[r]);
    }
  }

  HWY_INLINE void iterate(const float* const (&a)[kRows], int64_t k, const Weight* b) {
    FloatVector x[kRows];
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) x[r] = hn::LoadU(kFloats, a[r] + k);
    stepByLane<0>(x, b);
    stepByLane<1>(x, b);
    stepByLane<2>(x, b);
    stepByLane<3>(x, b);
  }
#else
  HWY_INLINE void iterate(const float* const (&a)[kRows], int64_t k, const Weight* b) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kSteps; ++i)
        step(i % kSets == 0 ? sums : spares[i % kSets - 1], a, k + i, b + i * kWidth);
  }
#endif

  HWY_INLINE FloatVector& spareAt(int i) { return spares[i / kVectors / kRows][i / kVectors % kRows][i % kVectors]; }

  static HWY_INLINE bool readsOnlyZeros(const float* const* starts, const float* zeros) {
    for (int r = 0; r < kRows; ++r) {
      if (starts[r] != zeros) return false;
    }
    return true;
  }

  HWY_INLINE void accumulateScattered(const PanelProduct& p, int64_t row) {
    const float* a[kRows];
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) a[r] = p.a.table[row + r] + p.a.offset;
    const Weight* b = p.panel.as<Weight>();
    const int64_t *k = p.a.steps, *const end = k + p.a.depth;
    for (; k < end; ++k, b += kWidth) step(sums, a, *k, b);
  }

  HWY_INLINE void accumulate(const PanelProduct& p, int64_t row, Prefetcher& prefetcher) {
    const GemmRows& rows = p.a;
    const int64_t depth = rows.depth;
    const bool streams = p.isLarge && row == 0;
    const Weight* b = p.panel.as<Weight>();
    ONNXFOLD_UNROLLED for (int i = 0; i < (kSets - 1) * kRows * kVectors; ++i) spareAt(i) = hn::Zero(kFloats);
    int64_t tap = 0;
    do {
      const float* a[kRows];
      if (rows.table) {
        if (HWY_UNLIKELY(readsOnlyZeros(rows.table + tap * rows.stride + row, rows.zeros))) {
          b += depth * kWidth;
          continue;
        }
        ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) a[r] = rows.table[tap * rows.stride + row + r] + rows.offset;
      } else {
        ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) a[r] = rows.data + (row + r) * rows.stride;
      }
      int64_t k = 0;
      for (; k + kSteps <= depth; k += kSteps, b += kSteps * kWidth) {
        prefetcher.advance();
        if (kRows < kTileRows && streams) streamWeights<kSteps * kWidth * sizeof(Weight)>(b);
        iterate(a, k, b);
      }
      for (; k < depth; ++k, b += kWidth) step(sums, a, k, b);
    } while (++tap < rows.taps);
    ONNXFOLD_UNROLLED for (int i = 0; i < (kSets - 1) * kRows * kVectors; ++i)
        sums[i / kVectors % kRows][i % kVectors] += spareAt(i);
  }

  HWY_INLINE void finish(const PanelProduct& p, int64_t row) {
    const Epilogue& epilogue = p.epilogue;
    if (epilogue.residual) {
      const float* residual = epilogue.residual + row * epilogue.residualStride;
      ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r, residual += epilogue.residualStride) {
        ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] +=
            loadSome(residual + v * kLanes, lanesOf(v, p.columns));
      }
    }
    if (epilogue.clamps()) {
      const FloatVector low = hn::Set(kFloats, epilogue.low), high = hn::Set(kFloats, epilogue.high);
      ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) {
        ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = clampVector(sums[r][v], low, high);
      }
    }
    const int64_t stride = p.cStride, columns = p.columns;
    float* c = p.c + row * stride;
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r, c += stride) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) storeSome(sums[r][v], c + v * kLanes, lanesOf(v, columns));
    }
  }

  Sums sums;
  /// One more than is used, since an array cannot be empty.
  Sums spares[kSets];
};

/// As many whole tiles as fit from `row` on. Gives the first row that is left.
template <class Weight, int kRows, int kVectors, bool kEndsInHalf = false, int kSets = 1>
HWY_NOINLINE int64_t multiplyTiles(const PanelProduct& p, int64_t row, Prefetcher prefetcher) {
  for (; row + kRows <= p.rows; row += kRows) {
    GemmMicrokernel<Weight, kRows, kVectors, kEndsInHalf, kSets> tile;
    tile.start(p, row);
    if (p.a.steps) {
      tile.accumulateScattered(p, row);
    } else {
      tile.accumulate(p, row, prefetcher);
    }
    tile.finish(p, row);
  }
  return row;
}

template <class Weight, int kVectors>
void multiplyPanelOf(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiplyPanelOf<Weight, kVectors - 1>(p);
  }
  int64_t row = 0;
  if (p.rows >= kTileRows) {
    const int64_t iterations = p.rows / kTileRows * p.a.taps * (p.a.depth / kSteps) + 1;
    const auto step = static_cast<uintptr_t>(std::min(kCacheLine, p.upcomingBytes / iterations + 1));
    const Prefetcher prefetcher{reinterpret_cast<uintptr_t>(p.upcoming), step};
    row = p.columns <= kVectors * kLanes - kLanes / 2
              ? multiplyTiles<Weight, kTileRows, kVectors, kHasHalfVectors>(p, row, prefetcher)
              : multiplyTiles<Weight, kTileRows, kVectors>(p, row, prefetcher);
  }
  const Prefetcher idle{reinterpret_cast<uintptr_t>(p.panel.as<Weight>()), 0};
  // With so few sums, each multiply-add would wait for the one before.
  constexpr int kVectorSets = kIsNeon ? 1 : kVectors > 2 ? 2 : kSteps;
  if (p.a.isVector) row = multiplyTiles<Weight, 1, kVectors, false, kVectorSets>(p, row, idle);
  if (p.rows - row >= 4) row = multiplyTiles<Weight, 4, kVectors>(p, row, idle);
  if (p.rows - row >= 2) row = multiplyTiles<Weight, 2, kVectors>(p, row, idle);
  if (p.rows - row >= 1) multiplyTiles<Weight, 1, kVectors>(p, row, idle);
}

}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
