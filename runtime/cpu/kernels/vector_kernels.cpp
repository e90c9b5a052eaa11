#include "runtime/cpu/kernels/vector_kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/vector_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/gemm_microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<FloatTag> kWords;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;
/// In elements of 32 bits.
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

/// A level is only masked, and not shifted down within its half of the word. The row makes up for that.
void scaleRow(const BlockPanel& panel, const float* row, int64_t depth, float* prepared) {
  HWY_ALIGN float factors[kLanes];
  for (int i = 0; i < kLanes; ++i) factors[i] = 1.0F / static_cast<float>(1 << i * panel.bits % 16);
  for (int64_t k = 0; k < panel.blocks * panel.blockDepth; k += kLanes) {
    const FloatVector x = k < depth ? loadSome(row + k, depth - k) : hn::Zero(kFloats);
    hn::StoreU(x * hn::Load(kFloats, factors), kFloats, prepared + k);
  }
}

HWY_INLINE FloatVector floatsAt(const uint32_t* words) { return hn::BitCast(kFloats, hn::LoadU(kWords, words)); }

HWY_INLINE FloatVector zerosOf(const BlockPanel& panel, const uint32_t* scales) {
  return panel.hasZeros ? floatsAt(scales + kPanelWidth) : hn::Set(kFloats, panel.bits == 4 ? 8 : 128);
}

HWY_INLINE FloatVector masked(hn::Vec<decltype(kWords)> words, uint32_t mask) {
  return hn::ConvertTo(kFloats, hn::BitCast(hn::RebindToSigned<FloatTag>(), hn::And(words, hn::Set(kWords, mask))));
}

HWY_INLINE void storePanelRow(const FloatVector (&totals)[kTileVectors], int64_t columns, float* out) {
  ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
    if (v * kLanes < columns) storeSome(totals[v], out + v * kLanes, columns - v * kLanes);
  }
}

template <int kBits>
void multiplyBlocksOf(const BlockPanel& panel, const float* x, int64_t columns, float* out) {
  constexpr int kPerHalf = 16 / kBits;
  const uint32_t* words = panel.words;
  FloatVector totals[kTileVectors];
  ONNXFOLD_UNROLLED for (FloatVector& total : totals) total = hn::Zero(kFloats);
  for (int64_t block = 0; block < panel.blocks; ++block) {
    const uint32_t* scales = words;
    __builtin_prefetch(words + kPrefetchDistance);
    words += panel.hasZeros ? 2 * kPanelWidth : kPanelWidth;
    FloatVector sums[2][kTileVectors], zeros[kTileVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      sums[0][v] = sums[1][v] = hn::Zero(kFloats);
      zeros[v] = zerosOf(panel, scales + v * kLanes);
    }
    for (const float* end = x + panel.blockDepth; x < end; x += 2 * kPerHalf, words += kPanelWidth) {
      ONNXFOLD_UNROLLED for (int line = 0; line < kPanelWidth; line += 16)
          __builtin_prefetch(words + line + kPrefetchDistance);
      hn::Vec<decltype(kWords)> levels[kTileVectors];
      ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) levels[v] = hn::LoadU(kWords, words + v * kLanes);
      ONNXFOLD_UNROLLED for (int i = 0; i < 2 * kPerHalf; ++i) {
        const FloatVector factor = hn::Set(kFloats, x[i]);
        ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
          if (i == kPerHalf) levels[v] = hn::ShiftRight<16>(levels[v]);
          const int shift = i * kBits % 16;
          const FloatVector level = masked(levels[v], ((1U << kBits) - 1) << shift);
          addProduct(sums[i % 2][v], hn::NegMulAdd(zeros[v], hn::Set(kFloats, 1 << shift), level), factor);
        }
      }
    }
    ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) totals[v] =
        hn::MulAdd(sums[0][v] + sums[1][v], floatsAt(scales + v * kLanes), totals[v]);
  }
  storePanelRow(totals, columns, out);
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
constexpr int64_t kRun = 32;
constexpr int kDigits = 3;

/// Part of a row in fixed point, as precise as its largest float. The fastest multiplier takes bytes, so each number
/// is three signed digits.
struct RoundedRun {
  /// By word of levels, by digit from the lowest, and for the levels in the low and in the high halves of its bytes.
  int8_t bytes[kRun / 8][kDigits][2][4];
  float scale, sum;
};

/// False if a number is not finite, or so large that it would take the digits of most others in its run.
bool roundRow(const BlockPanel& panel, const float* row, int64_t depth, float* prepared) {
  constexpr float kLargest = 127 << 16, kSmallestRange = 0x1p-100F, kFewDigits = kLargest / 512;
  auto* run = reinterpret_cast<RoundedRun*>(prepared);
  for (int64_t start = 0; start < panel.blocks * panel.blockDepth; start += kRun, ++run) {
    const auto at = [&](int64_t k) HWY_ATTR {
      return start + k < depth ? loadSome(row + start + k, depth - start - k) : hn::Zero(kFloats);
    };
    FloatVector largest = hn::Set(kFloats, kSmallestRange), sum = hn::Zero(kFloats);
    for (int64_t k = 0; k < kRun; k += kLanes) largest = hn::Max(largest, hn::Abs(at(k)));
    run->scale = hn::ReduceMax(kFloats, largest) / kLargest;
    HWY_ALIGN int32_t levels[kRun];
    size_t drowned = 0;
    for (int64_t k = 0; k < kRun; k += kLanes) {
      const FloatVector rounded = hn::Round(at(k) * hn::Set(kFloats, 1 / run->scale));
      sum += rounded;
      drowned +=
          hn::CountTrue(kFloats, hn::And(hn::Abs(rounded) < hn::Set(kFloats, kFewDigits), at(k) != hn::Zero(kFloats)));
      hn::Store(hn::ConvertTo(hn::RebindToSigned<FloatTag>(), rounded), hn::RebindToSigned<FloatTag>(), levels + k);
    }
    run->sum = hn::ReduceSum(kFloats, sum);
    if (!std::isfinite(run->sum) || drowned > kRun / 2) return false;
    ONNXFOLD_UNROLLED for (int k = 0; k < kRun; ++k) {
      const uint32_t digits = (static_cast<uint32_t>(levels[k]) + 0x8080) ^ 0x8080;
      ONNXFOLD_UNROLLED for (int digit = 0; digit < kDigits; ++digit) run->bytes[k / 8][digit][k % 2][k % 8 / 2] =
          static_cast<int8_t>(digits >> 8 * digit);
    }
  }
  return true;
}

void multiplyRounded(const BlockPanel& panel, const float* prepared, int64_t columns, float* out) {
  const hn::RebindToSigned<FloatTag> ints;
  const hn::Repartition<int16_t, FloatTag> shorts;
  const hn::Repartition<uint8_t, FloatTag> bytes;
  const auto* run = reinterpret_cast<const RoundedRun*>(prepared);
  const uint32_t* words = panel.words;
  FloatVector totals[kTileVectors];
  ONNXFOLD_UNROLLED for (FloatVector& total : totals) total = hn::Zero(kFloats);
  for (int64_t block = 0; block < panel.blocks; ++block) {
    const uint32_t* scales = words;
    __builtin_prefetch(words + kPrefetchDistance);
    words += panel.hasZeros ? 2 * kPanelWidth : kPanelWidth;
    for (int64_t k = 0; k < panel.blockDepth; k += kRun, ++run) {
      // Each is a sum of 16 products of at most 15 * 128, which fits.
      hn::Vec<decltype(shorts)> sums[kDigits][kTileVectors];
      ONNXFOLD_UNROLLED for (int i = 0; i < kDigits * kTileVectors; ++i) sums[i % kDigits][i / kDigits] =
          hn::Zero(shorts);
      ONNXFOLD_UNROLLED for (const auto& parts : run->bytes) {
        ONNXFOLD_UNROLLED for (int line = 0; line < kPanelWidth; line += 16)
            __builtin_prefetch(words + line + kPrefetchDistance);
        ONNXFOLD_UNROLLED for (int i = 0; i < 2 * kTileVectors; ++i) {
          const int half = i / kTileVectors, v = i % kTileVectors;
          const auto both = hn::LoadU(kWords, words + v * kLanes);
          const auto levels =
              hn::BitCast(bytes, hn::And(half == 0 ? both : hn::ShiftRight<4>(both), hn::Set(kWords, 0x0f0f0f0f)));
          ONNXFOLD_UNROLLED for (int part = 0; part < kDigits; ++part) {
            const auto factors = hn::BitCast(hn::RebindToSigned<decltype(bytes)>(),
                                             hn::Set(ints, std::bit_cast<int32_t>(parts[part][half])));
            sums[part][v] += hn::SatWidenMulPairwiseAdd(shorts, levels, factors);
            pin(sums[part][v]);
          }
        }
        words += kPanelWidth;
      }
      ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
        const auto widened = [&](int digit, int16_t factor) HWY_ATTR {
          return hn::WidenMulPairwiseAdd(ints, sums[digit][v], hn::Set(shorts, factor));
        };
        const FloatVector low = hn::NegMulAdd(zerosOf(panel, scales + v * kLanes), hn::Set(kFloats, run->sum),
                                              hn::ConvertTo(kFloats, widened(0, 1)));
        const FloatVector centred =
            hn::MulAdd(hn::ConvertTo(kFloats, widened(2, 256) + widened(1, 1)), hn::Set(kFloats, 256), low);
        totals[v] = hn::MulAdd(centred, floatsAt(scales + v * kLanes) * hn::Set(kFloats, run->scale), totals[v]);
      }
    }
  }
  storePanelRow(totals, columns, out);
}
#endif

void prepareRow(const BlockPanel& panel, const float* row, int64_t depth, float* prepared) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const bool isRounded = panel.bits == 4 && panel.blockDepth % kRun == 0 && roundRow(panel, row, depth, prepared);
  prepared[panel.blocks * panel.blockDepth] = isRounded ? 1 : 0;
  if (isRounded) return;
#endif
  scaleRow(panel, row, depth, prepared);
}

void multiplyBlocks(const BlockPanel& panel, const float* prepared, int64_t columns, float* out) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (prepared[panel.blocks * panel.blockDepth] != 0) return multiplyRounded(panel, prepared, columns, out);
#endif
  (panel.bits == 4 ? multiplyBlocksOf<4> : multiplyBlocksOf<8>)(panel, prepared, columns, out);
}

template <int kBits>
void decodeBlocksOf(const BlockPanel& panel, int64_t columns, float* out) {
  const int64_t pitch = (columns + kLanes - 1) / kLanes * kLanes, header = panel.hasZeros ? 2 : 1;
  for (int64_t block = 0; block < panel.blocks; ++block) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const uint32_t* words = panel.words + block * panel.wordsPerColumn() * kPanelWidth + column;
      const FloatVector scales = floatsAt(words), zeros = zerosOf(panel, words);
      float* next = out + block * panel.blockDepth * pitch + column;
      for (int64_t word = header; word < panel.wordsPerColumn(); ++word) {
        auto levels = hn::LoadU(kWords, words + word * kPanelWidth);
        ONNXFOLD_UNROLLED for (int i = 0; i < 32 / kBits; ++i, next += pitch) {
          hn::StoreU((masked(levels, (1U << kBits) - 1) - zeros) * scales, kFloats, next);
          levels = hn::ShiftRight<kBits>(levels);
        }
      }
    }
  }
}

void decodeBlocks(const BlockPanel& panel, int64_t columns, float* out) {
  (panel.bits == 4 ? decodeBlocksOf<4> : decodeBlocksOf<8>)(panel, columns, out);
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

constexpr VectorKernels kVectorKernels{multiplyThin, prepareRow, multiplyBlocks, decodeBlocks, applyEpilogue};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const VectorKernels& vectorKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kVectorKernels); }

}  // namespace onnxfold::cpu
#endif
