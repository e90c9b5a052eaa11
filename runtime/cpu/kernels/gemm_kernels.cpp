#include "runtime/cpu/kernels/gemm_kernels.h"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/gemm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

// NEON holds four steps of each row in a register, which leaves room for five rows.
constexpr int kTileRows = kIsNeon ? 5 : 6;
constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
constexpr int64_t kBlockDepth = 512;
/// Steps of depth per turn of the inner loop, and per prefetch.
constexpr int kSteps = kLanes == 16 ? 2 : 4;
constexpr int64_t kCacheLine = 64;

/// Walks through the next block of weights, by at most a line per turn.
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
constexpr bool kHasHalfVectors = kLanes == 16;

HWY_INLINE void addLowerProduct(FloatVector& sum, FloatVector a, FloatVector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 && HWY_COMPILER_GCC
  asm volatile("vfmadd231ps %t2, %t1, %t0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  addProduct(sum, a, b);
#endif
}

template <int kRows, int kVectors, bool kEndsInHalf>
struct Tile {
  static constexpr int64_t kWidth = kVectors * kLanes;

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

  HWY_INLINE void step(const float* const (&a)[kRows], int64_t k, const float* b) {
    FloatVector weights[kVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(kFloats, b + v * kLanes);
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
  HWY_INLINE void stepByLane(const FloatVector (&x)[kRows], const float* b) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const FloatVector weight = hn::LoadU(kFloats, b + kLane * kWidth + v * kLanes);
      ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) addProductByLane<kLane>(sums[r][v], weight, x[r]);
    }
  }

  HWY_INLINE void turn(const float* const (&a)[kRows], int64_t k, const float* b) {
    FloatVector x[kRows];
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) x[r] = hn::LoadU(kFloats, a[r] + k);
    stepByLane<0>(x, b);
    stepByLane<1>(x, b);
    stepByLane<2>(x, b);
    stepByLane<3>(x, b);
  }
#else
  HWY_INLINE void turn(const float* const (&a)[kRows], int64_t k, const float* b) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kSteps; ++i) step(a, k + i, b + i * kWidth);
  }
#endif

  static HWY_INLINE bool readsOnlyZeros(const float* const* starts, const float* zeros) {
    for (int r = 0; r < kRows; ++r) {
      if (starts[r] != zeros) return false;
    }
    return true;
  }

  HWY_INLINE void accumulate(const PanelProduct& p, int64_t row, Prefetcher& prefetcher) {
    const GemmRows& rows = p.a;
    const int64_t depth = rows.depth;
    const float* b = p.panel;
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
        turn(a, k, b);
      }
      for (; k < depth; ++k, b += kWidth) step(a, k, b);
    } while (++tap < rows.taps);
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

  FloatVector sums[kRows][kVectors];
};

/// As many whole tiles as fit from `row` on. Gives the first row that is left.
template <int kRows, int kVectors, bool kEndsInHalf = false>
HWY_NOINLINE int64_t multiplyTiles(const PanelProduct& p, int64_t row, Prefetcher prefetcher) {
  for (; row + kRows <= p.rows; row += kRows) {
    Tile<kRows, kVectors, kEndsInHalf> tile;
    tile.start(p, row);
    tile.accumulate(p, row, prefetcher);
    tile.finish(p, row);
  }
  return row;
}

template <int kVectors>
void multiplyPanelOf(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiplyPanelOf<kVectors - 1>(p);
  }
  int64_t row = 0;
  if (p.rows >= kTileRows) {
    const int64_t turns = p.rows / kTileRows * p.a.taps * (p.a.depth / kSteps) + 1;
    const auto step = static_cast<uintptr_t>(std::min(kCacheLine, p.upcomingSize * 4 / turns + 1));
    const Prefetcher prefetcher{reinterpret_cast<uintptr_t>(p.upcoming), step};
    row = p.columns <= kVectors * kLanes - kLanes / 2
              ? multiplyTiles<kTileRows, kVectors, kHasHalfVectors>(p, row, prefetcher)
              : multiplyTiles<kTileRows, kVectors>(p, row, prefetcher);
  }
  const Prefetcher idle{reinterpret_cast<uintptr_t>(p.panel), 0};
  if (p.rows - row >= 4) row = multiplyTiles<4, kVectors>(p, row, idle);
  if (p.rows - row >= 2) row = multiplyTiles<2, kVectors>(p, row, idle);
  if (p.rows - row >= 1) multiplyTiles<1, kVectors>(p, row, idle);
}

/// Four steps of depth of kLanes columns that each lie contiguously.
HWY_INLINE void transposeFourSteps(const float* source, int64_t columnStride, float* out, int64_t outStride) {
  const hn::Full128<float> quad;
  const hn::Repartition<uint64_t, FloatTag> pairs;
  // Each 128-bit block of x[i] gets the column that is to end up in its lane i.
  FloatVector x[4];
  ONNXFOLD_UNROLLED for (int i = 0; i < 4; ++i) {
    const float* column = source + i * columnStride;
    x[i] = hn::ResizeBitCast(kFloats, hn::LoadU(quad, column));
#if HWY_MAX_BYTES >= 32
    x[i] = hn::InsertBlock<1>(x[i], hn::LoadU(quad, column + 4 * columnStride));
#endif
#if HWY_MAX_BYTES >= 64
    x[i] = hn::InsertBlock<2>(x[i], hn::LoadU(quad, column + 8 * columnStride));
    x[i] = hn::InsertBlock<3>(x[i], hn::LoadU(quad, column + 12 * columnStride));
#endif
  }
  ONNXFOLD_UNROLLED for (int half = 0; half < 2; ++half, out += 2 * outStride) {
    const auto left =
        hn::BitCast(pairs, half ? hn::InterleaveUpper(kFloats, x[0], x[1]) : hn::InterleaveLower(x[0], x[1]));
    const auto right =
        hn::BitCast(pairs, half ? hn::InterleaveUpper(kFloats, x[2], x[3]) : hn::InterleaveLower(x[2], x[3]));
    hn::StoreU(hn::BitCast(kFloats, hn::InterleaveLower(left, right)), kFloats, out);
    hn::StoreU(hn::BitCast(kFloats, hn::InterleaveUpper(pairs, left, right)), kFloats, out + outStride);
  }
}

void packPanel(const float* source, int64_t depthStride, int64_t columnStride, int64_t depth, int64_t columns,
               float* out, int64_t outStride) {
  const int64_t whole = columns / kLanes * kLanes;
  // The part that vectors have moved.
  int64_t doneDepth = 0;
  if (columnStride == 1) {
    for (; doneDepth < depth; ++doneDepth) {
      for (int64_t n = 0; n < whole; n += kLanes) {
        hn::StoreU(hn::LoadU(kFloats, source + doneDepth * depthStride + n), kFloats, out + doneDepth * outStride + n);
      }
    }
  } else if (depthStride == 1) {
    constexpr int64_t kRun = 64;
    doneDepth = depth / 4 * 4;
    for (int64_t first = 0; first < doneDepth; first += kRun) {
      for (int64_t n = 0; n < whole; n += kLanes) {
        for (int64_t k = first; k < std::min(doneDepth, first + kRun); k += 4) {
          transposeFourSteps(source + n * columnStride + k, columnStride, out + k * outStride + n, outStride);
        }
      }
    }
  }
  for (int64_t k = whole == columns ? doneDepth : 0; k < depth; ++k) {
    float* line = out + k * outStride;
    if (whole < columns) hn::StoreU(hn::Zero(kFloats), kFloats, line + whole);
    for (int64_t n = k < doneDepth ? whole : 0; n < columns; ++n) {
      std::memcpy(line + n, source + k * depthStride + n * columnStride, sizeof(float));
    }
  }
}

double saturateMultipliers(int64_t rounds) {
  constexpr int kChains = 12;
  // Volatile, so that the compiler can neither work out the result nor drop it.
  volatile float opaque = 0.5F;
  const FloatVector factor = hn::Set(kFloats, opaque);
  FloatVector chains[kChains];
  ONNXFOLD_UNROLLED for (FloatVector& chain : chains) chain = hn::Set(kFloats, opaque);
  for (int64_t i = 0; i < rounds; ++i) {
    if constexpr (kIsNeon) {
      // Its instruction overwrites the addend.
      ONNXFOLD_UNROLLED for (FloatVector& chain : chains) chain = hn::MulAdd(factor, factor, chain);
    } else {
      ONNXFOLD_UNROLLED for (FloatVector& chain : chains) chain = hn::MulAdd(chain, factor, factor);
    }
  }
  ONNXFOLD_UNROLLED for (const FloatVector& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

constexpr GemmKernels kGemmKernels = {
    kLanes,    kTileRows,          kTileVectors* kLanes, kBlockDepth, multiplyPanelOf<kTileVectors>,
    packPanel, saturateMultipliers};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const GemmKernels& gemmKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kGemmKernels); }

}  // namespace onnxfold::cpu
#endif
