#include "runtime/cpu/kernels/paired_kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/paired_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

constexpr int64_t kColumns = PairedPanel::kColumns;

HWY_INLINE float powerOfTwo(int exponent) { return std::bit_cast<float>((exponent + 127) << 23); }

/// About the logarithm of a number that is not negative, within ±`limit`; 0 for one that is not finite.
HWY_INLINE int exponentOf(float x, int limit) {
  const int exponent = (std::bit_cast<int32_t>(x) >> 23 & 255) - 127;
  return exponent == 128 ? 0 : std::clamp(exponent, -limit, limit);
}

/// The nearest whole logarithm of the square root.
HWY_INLINE int rootExponentOf(float square, int limit) { return (exponentOf(square, 2 * limit) + 1) >> 1; }

/// The weights of one vector of columns: one vector for each step, by triples.
struct Columns {
  Columns(float* panels, int64_t depth, int64_t index)
      : panel(*reinterpret_cast<PairedPanel*>(panels + index / 2 * PairedPanel::floatsFor(depth))),
        first(index % 2 * kLanes) {}

  FloatVector at(int64_t step) const { return hn::Load(kFloats, panel.weights() + step * kColumns + first); }
  void set(int64_t step, FloatVector x) const { hn::Store(x, kFloats, panel.weights() + step * kColumns + first); }

  /// Notes that each column is divided by two to the power of `exponent(size)`, and gives the factors that do so.
  template <class Exponent>
  FloatVector divideBy(FloatVector sizes, const Exponent& exponent) const {
    HWY_ALIGN float factors[kLanes];
    hn::Store(sizes, kFloats, factors);
    for (int64_t i = 0; i < kLanes; ++i) {
      panel.scales[first + i] *= powerOfTwo(exponent(factors[i]));
      factors[i] = powerOfTwo(-exponent(factors[i]));
    }
    return hn::Load(kFloats, factors);
  }

  PairedPanel& panel;
  int64_t first;
};

/// A step whose weights are smaller still than this share of the largest step's counts as unused.
constexpr int kLeastStepExponent = -30;

/// Brings the root mean square of each column to about 1, and judges the columns.
void finishColumns(const Columns& columns, int64_t steps, const float* divisors, const bool* isUsed) {
  FloatVector squares = hn::Zero(kFloats);
  for (int64_t step = 0; step < steps; ++step) {
    const FloatVector x = columns.at(step) * hn::Set(kFloats, divisors[step]);
    columns.set(step, x);
    squares = hn::MulAdd(x, x, squares);
  }
  const auto used = static_cast<float>(std::max<int64_t>(1, std::count(isUsed, isUsed + steps, true)));
  squares /= hn::Set(kFloats, used);
  const FloatVector factors = columns.divideBy(squares, [](float square) { return rootExponentOf(square, 26); });
  // A normal distribution has a fortieth of its weights below this.
  const FloatVector small = hn::Sqrt(squares) * factors * hn::Set(kFloats, 1.F / 32), one = hn::Set(kFloats, 1);
  FloatVector smallCount = hn::Zero(kFloats), start = hn::Zero(kFloats);
  for (int64_t step = 0; step < steps; ++step) {
    const FloatVector x = columns.at(step) * factors;
    columns.set(step, x);
    if (isUsed[step]) smallCount += hn::IfThenElseZero(hn::Lt(hn::Abs(x), small), one);
    if (step % 3 == 1) start = hn::NegMulAdd(columns.at(step - 1), x, start);
  }
  hn::Store(start, kFloats, columns.panel.starts + columns.first);
  const auto isDense =
      hn::And(hn::Le(smallCount, hn::Set(kFloats, used / 4)), hn::Lt(squares, hn::Set(kFloats, 0x1p50F)));
  columns.panel.pairs &= hn::AllTrue(kFloats, isDense);
  // A column of zeros gives exactly 0.
  float* scales = columns.panel.scales + columns.first;
  hn::Store(hn::IfThenZeroElse(hn::Eq(squares, hn::Zero(kFloats)), hn::Load(kFloats, scales)), kFloats, scales);
}

void balance(float* panels, int64_t count, int64_t depth, Thirds& factors) {
  const int64_t triples = triplesOf(depth), steps = 3 * triples;
  FloatVector stepSquares[3 * kMaxTriples];
  std::fill_n(stepSquares, steps, hn::Zero(kFloats));
  for (int64_t index = 0; index < 2 * count; ++index) {
    const Columns columns(panels, depth, index);
    columns.panel.pairs = true;
    std::fill_n(columns.panel.scales + columns.first, kLanes, 1.F);
    FloatVector largest = hn::Zero(kFloats);
    for (int64_t step = 0; step < steps; ++step) largest = hn::Max(largest, hn::Abs(columns.at(step)));
    const FloatVector factor = columns.divideBy(largest, [](float size) { return exponentOf(size, 100); });
    for (int64_t step = 0; step < steps; ++step) {
      const FloatVector x = columns.at(step) * factor;
      columns.set(step, x);
      stepSquares[step] = hn::MulAdd(x, x, stepSquares[step]);
    }
  }
  int exponents[3 * kMaxTriples];
  for (int64_t step = 0; step < steps; ++step)
    exponents[step] = rootExponentOf(hn::ReduceSum(kFloats, stepSquares[step]), 60);
  const int top = *std::max_element(exponents, exponents + steps);
  float divisors[3 * kMaxTriples];
  bool isUsed[3 * kMaxTriples];
  factors = {};
  for (int64_t step = 0; step < steps; ++step) {
    isUsed[step] = exponents[step] - top >= kLeastStepExponent;
    // Every second a0 changes its sign, or the products of activations that are all positive would pile up.
    const float factor = powerOfTwo(std::max(exponents[step] - top, kLeastStepExponent)) * (step % 6 == 0 ? -1.F : 1.F);
    divisors[step] = 1 / factor;
    if (step % 3 * triples + step / 3 < depth) factors.steps[step % 3][step / 3] = factor;
  }
  for (int64_t index = 0; index < 2 * count; ++index) finishColumns({panels, depth, index}, steps, divisors, isUsed);
}

HWY_INLINE const float* startOf(const GemmRows& a, int64_t row, int64_t tap) {
  return a.table ? a.table[tap * a.stride + row] + a.offset : a.data + row * a.stride;
}

/// Those steps of a row that lie in several taps, copied to `room`; or else where they lie.
HWY_INLINE const float* stepsOf(const GemmRows& a, int64_t row, int64_t tap, int64_t k, int64_t depth, float* room) {
  for (int64_t done = 0; done < depth; ++tap, k = 0) {
    const float* from = startOf(a, row, tap) + k;
    const int64_t count = std::min(a.depth - k, depth - done);
    if (count == depth) return from;
    for (int64_t i = 0; i < count; i += kLanes) hn::StoreU(loadSome(from + i, count - i), kFloats, room + done + i);
    done += count;
  }
  return room;
}

/// For a row whose squares leave the range of float.
HWY_NOINLINE float largestOf(const PairedRow& row, int64_t triples) {
  FloatVector largest = hn::Zero(kFloats);
  for (const float* third : row.steps) {
    for (int64_t i = 0; i < triples; i += kLanes) largest = hn::Max(largest, hn::Abs(hn::Load(kFloats, third + i)));
  }
  return hn::ReduceMax(kFloats, largest);
}

/// Gives the sum of the squares.
HWY_INLINE float scaleSteps(const float* from, int64_t triples, const Thirds& factors, PairedRow& out) {
  FloatVector squares[3] = {};
  for (int64_t i = 0; i < triples; i += kLanes) {
    ONNXFOLD_UNROLLED for (int third = 0; third < 3; ++third) {
      // Only steps that do not exist have the factor 0.
      const FloatVector factor = hn::Load(kFloats, factors.steps[third] + i);
      const FloatVector x =
          factor * hn::MaskedLoad(hn::Ne(factor, hn::Zero(kFloats)), kFloats, from + third * triples + i);
      hn::Store(x, kFloats, out.steps[third] + i);
      squares[third] = hn::MulAdd(x, x, squares[third]);
    }
  }
  return hn::ReduceSum(kFloats, squares[0] + squares[1] + squares[2]);
}

/// Brings the root mean square to about 1. False if the row is not finite.
HWY_INLINE bool scaleRow(PairedRow& row, int64_t triples, float meanSquare) {
  int exponent = rootExponentOf(meanSquare, 63);
  row.scale = powerOfTwo(exponent);
  bool isFinite = true;
  if (HWY_UNLIKELY(!(meanSquare > 0x1p-100F && meanSquare < 0x1p100F))) {
    const float largest = largestOf(row, triples);
    isFinite = !std::isnan(meanSquare) && std::isfinite(largest);
    exponent = isFinite ? exponentOf(largest, 126) : 0;
    row.scale = isFinite && largest == 0 ? 0 : powerOfTwo(exponent);
  }
  const FloatVector factor = hn::Set(kFloats, powerOfTwo(-exponent));
  FloatVector start = hn::Zero(kFloats);
  for (int64_t i = 0; i < triples; i += kLanes) {
    FloatVector x[3];
    ONNXFOLD_UNROLLED for (int third = 0; third < 3; ++third) {
      x[third] = hn::Load(kFloats, row.steps[third] + i) * factor;
      hn::Store(x[third], kFloats, row.steps[third] + i);
    }
    start = hn::NegMulAdd(x[0], x[1], start);
  }
  row.start = hn::ReduceSum(kFloats, start);
  return isFinite;
}

bool scaleRows(const GemmRows& a, int64_t rows, int64_t first, int64_t depth, const Thirds& factors, PairedRow* out) {
  // Several rows at a time, so that none waits for its own sum.
  constexpr int64_t kGroup = 4;
  HWY_ALIGN float room[kGroup][3 * kMaxTriples + kLanes];
  const int64_t triples = triplesOf(depth), tap = first / a.depth, k = first % a.depth;
  const float share = 1 / static_cast<float>(depth);
  bool areFinite = true;
  for (int64_t row = 0; row < rows; row += kGroup) {
    const int64_t count = std::min(kGroup, rows - row);
    const float* from[kGroup];
    float squares[kGroup];
    for (int64_t ahead = row + kGroup; ahead < std::min(rows, row + 2 * kGroup); ++ahead) {
      const float* start = startOf(a, ahead, tap) + k;
      for (int64_t i = 0; i < std::min(depth, a.depth - k); i += kLanes) __builtin_prefetch(start + i);
    }
    for (int64_t i = 0; i < count; ++i) from[i] = stepsOf(a, row + i, tap, k, depth, room[i]);
    for (int64_t i = 0; i < count; ++i) squares[i] = scaleSteps(from[i], triples, factors, out[row + i]);
    for (int64_t i = 0; i < count; ++i) areFinite &= scaleRow(out[row + i], triples, squares[i] * share);
  }
  return areFinite;
}

HWY_INLINE FloatVector sumOf(FloatVector a, FloatVector b) {
  FloatVector sum = a + b;
  pin(sum);
  return sum;
}

constexpr uintptr_t kCacheLine = 64, kTripleBytes = 3 * kColumns * sizeof(float);

/// Fetches a panel's worth of weights while the tiles go through one.
class Prefetcher {
 public:
  /// The fewer the tiles, the more each fetches. A single one does not look a whole panel ahead.
  Prefetcher(const PairedProduct& p, int64_t tiles)
      : address_(reinterpret_cast<uintptr_t>(p.panel->weights()) + (tiles > 1 ? p.triples * kTripleBytes : 6 << 10)),
        isEager_(tiles * kFewFetches < kManyFetches) {
    step_ = (kTripleBytes - 1) / (tiles * (isEager_ ? kManyFetches : kFewFetches)) + 1;
  }

  /// Once per triple.
  HWY_INLINE void advance() {
    fetch<kFewFetches>();
    if (isEager_) fetch<kManyFetches - kFewFetches>();
  }

 private:
  static constexpr int kFewFetches = 2, kManyFetches = kTripleBytes / kCacheLine;

  template <int kCount>
  HWY_INLINE void fetch() {
    ONNXFOLD_UNROLLED for (int i = 0; i < kCount; ++i, address_ += step_) {
      __builtin_prefetch(reinterpret_cast<const void*>(address_), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    }
  }

  /// No pointer, since it may run past the end of the weights.
  uintptr_t address_, step_;
  bool isEager_;
};

template <int kRows, int kVectors, bool kPairs>
HWY_INLINE void accumulate(FloatVector (&sums)[kRows][kVectors], const PairedProduct& p, const PairedRow* a,
                           Prefetcher& prefetcher) {
  constexpr int64_t kPitch = sizeof(PairedRow) / sizeof(float);
  const float* b = p.panel->weights();
  const auto* x = reinterpret_cast<const float*>(a);
  for (const float* end = x + p.triples; x < end; ++x, b += 3 * kColumns) {
    prefetcher.advance();
    FloatVector w[3][kVectors];
    ONNXFOLD_UNROLLED for (int i = 0; i < 3 * kVectors; ++i) {
      w[i / kVectors][i % kVectors] = hn::Load(kFloats, b + i / kVectors * kColumns + i % kVectors * kLanes);
      pin(w[i / kVectors][i % kVectors]);
    }
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) {
      const auto stepOf = [&](int third) HWY_ATTR {
        FloatVector value = hn::Set(kFloats, x[r * kPitch + third * kMaxTriples]);
        pin(value);
        return value;
      };
      const FloatVector a0 = stepOf(0), a1 = stepOf(1), a2 = stepOf(2);
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        if constexpr (kPairs) {
          const FloatVector left = sumOf(a0, w[1][v]), right = sumOf(a1, w[0][v]);
          addProduct(sums[r][v], a2, w[2][v]);
          addProduct(sums[r][v], left, right);
        } else {
          addProduct(sums[r][v], a0, w[0][v]);
          addProduct(sums[r][v], a1, w[1][v]);
          addProduct(sums[r][v], a2, w[2][v]);
        }
      }
    }
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(const PairedProduct& p, int64_t row, Prefetcher& shared) {
  Prefetcher prefetcher = shared;
  const PairedRow* a = p.a + row;
  const int64_t stride = p.cStride, residualStride = p.epilogue.residualStride;
  float* c = p.c + row * stride;
  const float* residual = p.epilogue.residual ? p.epilogue.residual + row * residualStride : nullptr;
  ONNXFOLD_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
    __builtin_prefetch(c + i / kVectors * stride + i % kVectors * kLanes, 1);
    if (residual) __builtin_prefetch(residual + i / kVectors * residualStride + i % kVectors * kLanes);
  }
  FloatVector sums[kRows][kVectors] = {};
  if (p.panel->pairs && p.rowsAreFinite) {
    ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] =
          hn::Set(kFloats, a[r].start) + hn::Load(kFloats, p.panel->starts + v * kLanes);
    }
    accumulate<kRows, kVectors, true>(sums, p, a, prefetcher);
  } else {
    accumulate<kRows, kVectors, false>(sums, p, a, prefetcher);
  }
  shared = prefetcher;
  const auto last = hn::FirstN(kFloats, p.columns - (kVectors - 1) * kLanes);
  const auto load = [&](const float* from, int v) HWY_ATTR {
    return v + 1 < kVectors ? hn::LoadU(kFloats, from + v * kLanes) : hn::MaskedLoad(last, kFloats, from + v * kLanes);
  };
  FloatVector scales[kVectors], biases[kVectors];
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    scales[v] = hn::Load(kFloats, p.panel->scales + v * kLanes);
    biases[v] = p.epilogue.bias ? load(p.epilogue.bias, v) : hn::Zero(kFloats);
  }
  const FloatVector low = hn::Set(kFloats, p.epilogue.low), high = hn::Set(kFloats, p.epilogue.high);
  const bool resumes = p.resumes;
  ONNXFOLD_UNROLLED for (int r = 0; r < kRows; ++r, c += stride) {
    const FloatVector scale = hn::Set(kFloats, a[r].scale);
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      FloatVector value = hn::MulAdd(sums[r][v], scale * scales[v], resumes ? load(c, v) : biases[v]);
      if (residual) value += load(residual + r * residualStride, v);
      value = clampVector(value, low, high);
      if (v + 1 < kVectors || p.columns == kVectors * kLanes) {
        hn::StoreU(value, kFloats, c + v * kLanes);
      } else {
        hn::BlendedStore(value, last, kFloats, c + v * kLanes);
      }
    }
  }
}

template <int kVectors, int... kLess>
constexpr auto tilesOf(std::integer_sequence<int, kLess...> /*rows*/) {
  return std::array{multiplyTile<kLess + 1, kVectors>...};
}

void multiplyPanel(const PairedProduct& p) {
  constexpr int64_t kTileRows = PairedKernels::kTileRows;
  constexpr auto kRowCounts = std::make_integer_sequence<int, kTileRows>();
  static constexpr std::array kTiles = {tilesOf<1>(kRowCounts), tilesOf<2>(kRowCounts)};
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows, rows = p.rows / tiles, taller = p.rows % tiles;
  Prefetcher prefetcher(p, tiles);
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t count = rows + (tile < taller ? 1 : 0);
    kTiles[p.columns > kLanes][count - 1](p, row, prefetcher);
    row += count;
  }
}

constexpr PairedKernels kKernels = {balance, scaleRows, multiplyPanel};
constexpr const PairedKernels* kPairedKernels = &kKernels;
#else
constexpr const PairedKernels* kPairedKernels = nullptr;
#endif

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const PairedKernels* pairedKernels(Isa isa) {
  return isa >= Isa::Avx512Vnni && hasSpareAdders() ? ONNXFOLD_FOR_ISA(isa, kPairedKernels) : nullptr;
}

}  // namespace onnxfold::cpu
#endif
