#include "runtime/cpu/kernels/block_kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/block_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/gemm_microkernel-inl.h"
#include "runtime/cpu/kernels/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<FloatTag> kWords;
constexpr hn::RebindToSigned<FloatTag> kInts;
constexpr hn::Repartition<int16_t, FloatTag> kShorts;
constexpr hn::Repartition<uint8_t, FloatTag> kBytes;
using IntVector = hn::Vec<decltype(kInts)>;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;
/// In words: more than memory delivers while one request waits.
constexpr int64_t kPrefetchDistance = 2048;

/// A level is only masked, and not shifted down within its half of the word. The row makes up for that.
void scaleRow(const BlockPanel& panel, const float* row, int64_t depth, float* prepared) {
  HWY_ALIGN float factors[kLanes];
  for (int i = 0; i < kLanes; ++i) factors[i] = 1.0F / static_cast<float>(1 << i * panel.bits % 16);
  for (int64_t k = 0; k < panel.blocks * panel.blockDepth; k += kLanes) {
    const FloatVector x = k < depth ? loadSome(row + k, depth - k) : hn::Zero(kFloats);
    hn::StoreU(x * hn::Load(kFloats, factors), kFloats, prepared + k);
  }
}

/// For one word of each column.
HWY_INLINE void prefetchAfter(const uint32_t* words) {
  ONNXFOLD_UNROLLED for (int line = 0; line < kPanelWidth; line += 16)
      __builtin_prefetch(words + line + kPrefetchDistance);
}

/// From a block's scales to its levels.
HWY_INLINE const uint32_t* skipHeader(const BlockPanel& panel, const uint32_t* words) {
  prefetchAfter(words);
  if (!panel.hasZeros) return words + kPanelWidth;
  prefetchAfter(words + kPanelWidth);
  return words + 2 * kPanelWidth;
}

HWY_INLINE FloatVector floatsAt(const uint32_t* words) { return hn::BitCast(kFloats, hn::LoadU(kWords, words)); }

/// The zero points of the block that starts at `scales`.
template <int kBits>
HWY_INLINE const uint32_t* zerosOf(const BlockPanel& panel, const uint32_t* scales) {
  HWY_ALIGN static constexpr auto kMiddles = [] {
    std::array<uint32_t, kPanelWidth> middles{};
    middles.fill(std::bit_cast<uint32_t>(float{1 << (kBits - 1)}));
    return middles;
  }();
  return panel.hasZeros ? scales + kPanelWidth : kMiddles.data();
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
void multiplyScaled(const BlockPanel& panel, const float* x, int64_t columns, float* out) {
  // NEON has no registers for a second set of sums, and unpacks too slowly to wait for one.
  constexpr int kPerHalf = 16 / kBits, kSets = kIsNeon ? 1 : 2;
  const uint32_t* words = panel.words;
  FloatVector totals[kTileVectors];
  ONNXFOLD_UNROLLED for (FloatVector& total : totals) total = hn::Zero(kFloats);
  for (int64_t block = 0; block < panel.blocks; ++block) {
    const uint32_t* scales = words;
    words = skipHeader(panel, words);
    FloatVector sums[2][kTileVectors], zeros[kTileVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      sums[0][v] = sums[1][v] = hn::Zero(kFloats);
      zeros[v] = floatsAt(zerosOf<kBits>(panel, scales) + v * kLanes);
    }
    for (const float* end = x + panel.blockDepth; x < end; x += 2 * kPerHalf, words += kPanelWidth) {
      prefetchAfter(words);
      hn::Vec<decltype(kWords)> levels[kTileVectors];
      ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) levels[v] = hn::LoadU(kWords, words + v * kLanes);
      ONNXFOLD_UNROLLED for (int i = 0; i < 2 * kPerHalf; ++i) {
        const FloatVector factor = hn::Set(kFloats, x[i]);
        ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
          if (i == kPerHalf) levels[v] = hn::ShiftRight<16>(levels[v]);
          const int shift = i * kBits % 16;
          const FloatVector level = masked(levels[v], ((1U << kBits) - 1) << shift);
          addProduct(sums[i % kSets][v], hn::NegMulAdd(zeros[v], hn::Set(kFloats, 1 << shift), level), factor);
        }
      }
    }
    ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) totals[v] =
        hn::MulAdd(sums[0][v] + sums[1][v], floatsAt(scales + v * kLanes), totals[v]);
  }
  storePanelRow(totals, columns, out);
}

constexpr int64_t kRun = 32;

/// The instruction that multiplies levels by digits.
enum class Multiplier {
  None,
  /// vpmaddubsw for levels of 4 bits, since 16 products of at most 15 * 128 fit into its sums. vpmaddwd for those of 8.
  Pairs,
  /// vpdpbusd or sdot.
  Quads,
};

/// Part of a row in fixed point of 24 bits, as precise as its largest float. The fastest multipliers take bytes, so
/// each number is three signed digits, or else two of 12 bits.
struct RoundedRun {
  /// Four numbers, by digit from the lowest. For levels of 4 bits the even numbers come first, since their levels are
  /// the low halves of the bytes. Digits of 12 bits take a word for the even and one for the odd numbers.
  int32_t groups[kRun / 4][4];
  /// For levels of 8 bits, of each digit. For those of 4, the first is that of the whole numbers.
  float sums[3];
  float scale;
};
static_assert(sizeof(RoundedRun) == kRun / 8 * 9 * sizeof(float), "as BlockPanel::preparedSize counts");

template <Multiplier kMultiplier, int kBits>
struct Digits {
  static constexpr bool kAreWide = kMultiplier == Multiplier::Pairs && kBits == 8;
  static constexpr int kCount = kAreWide ? 2 : 3, kFieldBits = kAreWide ? 16 : 8;
  static constexpr float kBase = kAreWide ? 4096 : 256;

  /// Each digit in its own field of the lane.
  static HWY_INLINE IntVector of(IntVector numbers) {
    if (!kAreWide) return hn::Xor(numbers + hn::Set(kInts, 0x8080), hn::Set(kInts, 0x8080));
    const IntVector low = hn::ShiftRight<20>(hn::ShiftLeft<20>(numbers));
    return hn::Or(hn::ShiftLeft<4>(numbers - low), hn::And(low, hn::Set(kInts, 0xffff)));
  }

  static HWY_INLINE IntVector at(IntVector digits, int digit) {
    return hn::ShiftRight<32 - kFieldBits>(hn::ShiftLeftSame(digits, 32 - kFieldBits * (digit + 1)));
  }

  static HWY_INLINE void store(IntVector digits, int32_t* groups) {
    const auto order = kAreWide ? hn::Dup128VecFromValues(kBytes, 0, 1, 8, 9, 4, 5, 12, 13, 2, 3, 10, 11, 6, 7, 14, 15)
                                : hn::Dup128VecFromValues(kBytes, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    hn::StoreU(hn::TableLookupBytes(hn::BitCast(kBytes, digits), order), kBytes, reinterpret_cast<uint8_t*>(groups));
  }
};

/// False if a number is not finite, or so large that it would take the digits of half of its run, zeros aside.
template <Multiplier kMultiplier, int kBits>
HWY_INLINE bool roundRun(const float* row, int64_t count, RoundedRun& run) {
  using Format = Digits<kMultiplier, kBits>;
  constexpr float kLargest = 127 << 16, kSmallestRange = 0x1p-100F, kFewDigits = kLargest / 512;
  constexpr int kVectors = kRun / kLanes;
  FloatVector x[kVectors], largest = hn::Set(kFloats, kSmallestRange), sum = hn::Zero(kFloats);
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    x[v] = v * kLanes < count ? loadSome(row + v * kLanes, count - v * kLanes) : hn::Zero(kFloats);
    largest = hn::Max(largest, hn::Abs(x[v]));
  }
  run.scale = hn::ReduceMax(kFloats, largest) / kLargest;
  IntVector digits[kVectors];
  size_t drowned = 0, nonzero = 0;
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const FloatVector rounded = hn::Round(x[v] * hn::Set(kFloats, 1 / run.scale));
    sum += rounded;
    const auto counts = x[v] != hn::Zero(kFloats);
    nonzero += hn::CountTrue(kFloats, counts);
    drowned += hn::CountTrue(kFloats, hn::And(hn::Abs(rounded) < hn::Set(kFloats, kFewDigits), counts));
    digits[v] = Format::of(hn::ConvertTo(kInts, rounded));
  }
  run.sums[0] = hn::ReduceSum(kFloats, sum);
  if (!std::isfinite(run.sums[0]) || (drowned > 0 && 2 * drowned >= nonzero)) return false;
  ONNXFOLD_UNROLLED for (int digit = 0; digit < (kBits == 8 ? Format::kCount : 0); ++digit) {
    IntVector total = hn::Zero(kInts);
    ONNXFOLD_UNROLLED for (const IntVector& each : digits) total += Format::at(each, digit);
    run.sums[digit] = static_cast<float>(hn::ReduceSum(kInts, total));
  }
  const auto groupOf = [&](int number) { return run.groups[number / 4]; };
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; v += 2) {
    if constexpr (kBits == 4) {
      Format::store(hn::ConcatEven(kInts, digits[v + 1], digits[v]), groupOf(v * kLanes / 2));
      Format::store(hn::ConcatOdd(kInts, digits[v + 1], digits[v]), groupOf((kRun + v * kLanes) / 2));
    } else {
      Format::store(digits[v], groupOf(v * kLanes));
      Format::store(digits[v + 1], groupOf((v + 1) * kLanes));
    }
  }
  return true;
}

template <Multiplier kMultiplier, int kBits>
bool roundRow(const BlockPanel& panel, const float* row, int64_t depth, float* prepared) {
  auto* run = reinterpret_cast<RoundedRun*>(prepared);
  for (int64_t k = 0; k < panel.blocks * panel.blockDepth; k += kRun, ++run) {
    if (!roundRun<kMultiplier, kBits>(row + std::min(k, depth), depth - k, *run)) return false;
  }
  return true;
}

/// The products of one run with a panel, by digit.
template <Multiplier kMultiplier, int kBits>
struct DigitSums {
  using Format = Digits<kMultiplier, kBits>;
  /// With two, the even and the odd levels of a word are multiplied one after the other.
  static constexpr int kHalves = kBits == 4 || Format::kAreWide ? 2 : 1;
  /// sdot takes signed levels.
  static constexpr int kOffset = kIsNeon && kBits == 8 ? 128 : 0;

  static HWY_INLINE IntVector levelsOf(IntVector words, int half) {
    if (kHalves == 1) return hn::BitCast(kInts, hn::Xor(hn::BitCast(kBytes, words), hn::Set(kBytes, kOffset)));
    if (half == 0) return hn::And(words, hn::Set(kInts, kBits == 4 ? 0x0f0f0f0f : 0x00ff00ff));
    if (kBits == 4) return hn::BitCast(kInts, hn::ShiftRight<4>(hn::BitCast(kBytes, words)));
    return hn::BitCast(kInts, hn::ShiftRight<8>(hn::BitCast(hn::RebindToUnsigned<decltype(kShorts)>(), words)));
  }

  HWY_INLINE void add(int v, IntVector words, const RoundedRun& run, int word, int half) {
    const IntVector levels = levelsOf(words, half);
    const int32_t* digits = run.groups[kBits == 4 ? half * kRun / 8 + word : word];
    ONNXFOLD_UNROLLED for (int digit = 0; digit < Format::kCount && word + half == 0; ++digit) sums[digit][v] =
        hn::Zero(kInts);
#if HWY_ARCH_ARM_A64
    const IntVector all = hn::LoadU(kInts, digits);
    addDotByLane<DotFormat::SignedQuads, 0>(sums[0][v], all, levels);
    addDotByLane<DotFormat::SignedQuads, 1>(sums[1][v], all, levels);
    addDotByLane<DotFormat::SignedQuads, 2>(sums[2][v], all, levels);
#else
    ONNXFOLD_UNROLLED for (int digit = 0; digit < Format::kCount; ++digit) {
      IntVector& sum = sums[digit][v];
      const IntVector factors = hn::Set(kInts, digits[Format::kAreWide ? 2 * digit + half : digit]);
      if constexpr (kMultiplier == Multiplier::Quads) {
        sum = addDot<DotFormat::UnsignedQuads>(sum, levels, factors);
      } else if constexpr (Format::kAreWide) {
        sum = addDot<DotFormat::Pairs>(sum, levels, factors);
      } else {
        const auto products = hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kBytes, levels),
                                                         hn::BitCast(hn::RebindToSigned<decltype(kBytes)>(), factors));
        sum = hn::BitCast(kInts, hn::BitCast(kShorts, sum) + products);
        pin(sum);
      }
    }
#endif
  }

  /// A digit's sum times 2 to the kShift.
  template <int kShift = 0>
  HWY_INLINE IntVector sumOf(int digit, int v) const {
    if constexpr (kMultiplier == Multiplier::Pairs && kBits == 4)
      return hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, sums[digit][v]), hn::Set(kShorts, 1 << kShift));
    return kShift == 0 ? sums[digit][v] : hn::ShiftLeft<kShift>(sums[digit][v]);
  }

  /// The sum of the numbers times the levels less their zero points.
  HWY_INLINE FloatVector centred(int v, FloatVector zeros, const RoundedRun& run) const {
    const auto ofDigit = [&](int digit) HWY_ATTR {
      return hn::NegMulAdd(kOffset == 0 ? zeros : zeros - hn::Set(kFloats, kOffset), hn::Set(kFloats, run.sums[digit]),
                           hn::ConvertTo(kFloats, sumOf(digit, v)));
    };
    const FloatVector base = hn::Set(kFloats, Format::kBase);
    if constexpr (kBits == 4) {
      return hn::MulAdd(hn::ConvertTo(kFloats, sumOf<8>(2, v) + sumOf(1, v)), base, ofDigit(0));
    } else {
      // A zero point of 8 bits would cancel too much of the whole sum. That of one digit is exact in a float.
      return hn::MulAdd(Format::kAreWide ? ofDigit(1) : hn::MulAdd(ofDigit(2), base, ofDigit(1)), base, ofDigit(0));
    }
  }

  IntVector sums[3][kTileVectors];
};

template <Multiplier kMultiplier, int kBits>
HWY_NOINLINE void multiplyRounded(const BlockPanel& panel, const float* prepared, int64_t columns, float* out) {
  constexpr int kWordsPerRun = kRun * kBits / 32;
  const auto* run = reinterpret_cast<const RoundedRun*>(prepared);
  const uint32_t* words = panel.words;
  FloatVector totals[kTileVectors];
  ONNXFOLD_UNROLLED for (FloatVector& total : totals) total = hn::Zero(kFloats);
  const uint32_t* scales = words;
  int64_t left = 0;
  // One loop for blocks and runs, or else the compiler would hold a block's scales in registers that the sums need.
  for (const RoundedRun* end = run + panel.blocks * panel.blockDepth / kRun; run != end; ++run, left -= kRun) {
    if (left == 0) {
      scales = words;
      words = skipHeader(panel, words);
      left = panel.blockDepth;
    }
    DigitSums<kMultiplier, kBits> sums;
    ONNXFOLD_UNROLLED for (int word = 0; word < kWordsPerRun; ++word, words += kPanelWidth) {
      prefetchAfter(words);
      ONNXFOLD_UNROLLED for (int i = 0; i < sums.kHalves * kTileVectors; ++i) {
        const int half = i / kTileVectors, v = i % kTileVectors;
        sums.add(v, hn::BitCast(kInts, hn::LoadU(kWords, words + v * kLanes)), *run, word, half);
      }
    }
    const uint32_t* zeros = zerosOf<kBits>(panel, scales);
    ONNXFOLD_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      totals[v] = hn::MulAdd(sums.centred(v, floatsAt(zeros + v * kLanes), *run),
                             floatsAt(scales + v * kLanes) * hn::Set(kFloats, run->scale), totals[v]);
    }
  }
  storePanelRow(totals, columns, out);
}

/// Where `prepareRow` notes whether it has rounded the row.
int64_t flagOf(const BlockPanel& panel) { return panel.preparedSize() - 1; }

template <Multiplier kMultiplier>
void prepareRow(const BlockPanel& panel, const float* row, int64_t depth, float* prepared) {
  bool isRounded = false;
  if constexpr (kMultiplier != Multiplier::None) {
    isRounded = panel.blockDepth % kRun == 0 &&
                (panel.bits == 4 ? roundRow<kMultiplier, 4> : roundRow<kMultiplier, 8>)(panel, row, depth, prepared);
  }
  prepared[flagOf(panel)] = isRounded ? 1 : 0;
  if (!isRounded) scaleRow(panel, row, depth, prepared);
}

template <Multiplier kMultiplier>
void multiplyRow(const BlockPanel& panel, const float* prepared, int64_t columns, float* out) {
  if constexpr (kMultiplier != Multiplier::None) {
    if (prepared[flagOf(panel)] != 0)
      return (panel.bits == 4 ? multiplyRounded<kMultiplier, 4> : multiplyRounded<kMultiplier, 8>)(panel, prepared,
                                                                                                   columns, out);
  }
  (panel.bits == 4 ? multiplyScaled<4> : multiplyScaled<8>)(panel, prepared, columns, out);
}

template <int kBits>
void decodeBlocksOf(const BlockPanel& panel, int64_t columns, float* out) {
  const int64_t pitch = (columns + kLanes - 1) / kLanes * kLanes, header = panel.hasZeros ? 2 : 1;
  for (int64_t block = 0; block < panel.blocks; ++block) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const uint32_t* words = panel.words + block * panel.wordsPerColumn() * kPanelWidth + column;
      const FloatVector scales = floatsAt(words), zeros = floatsAt(zerosOf<kBits>(panel, words - column) + column);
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

template <Multiplier kMultiplier>
constexpr BlockKernels kKernelsOf{prepareRow<kMultiplier>, multiplyRow<kMultiplier>, decodeBlocks};

/// VNNI is no target of its own here, since a panel must be as wide as the float kernels' with and without it.
const BlockKernels& chooseKernels([[maybe_unused]] Isa isa) {
#if HWY_ARCH_ARM_A64
  return armDot() == ArmDot::None ? kKernelsOf<Multiplier::None> : kKernelsOf<Multiplier::Quads>;
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return isa == Isa::Avx512Vnni ? kKernelsOf<Multiplier::Quads> : kKernelsOf<Multiplier::Pairs>;
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return kKernelsOf<Multiplier::Pairs>;
#else
  return kKernelsOf<Multiplier::None>;
#endif
}

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const BlockKernels& blockKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, chooseKernels)(isa); }

}  // namespace onnxfold::cpu
#endif
