#include <array>
#include <cstring>

#define ONNXFOLD_KERNELS_USE_VNNI
#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/integer_gemm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

using IntTag = hn::ScalableTag<int32_t>;
using Sums = hn::Vec<IntTag>;
constexpr IntTag kInts;
constexpr hn::ScalableTag<uint8_t> kBytes;
constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;

/// Undoes the order in which Narrower leaves groups of four bytes.
constexpr auto kByteOrder = [] {
  std::array<int32_t, kLanes> order{};
  for (int i = 0; i < kLanes; ++i) order[i] = i % (kLanes / 4) * 4 + i / (kLanes / 4);
  return order;
}();

template <int kRows, int kVectors>
HWY_INLINE void storeBytes(Sums (&sums)[kRows][kVectors], const IntegerProduct& product, uint8_t* c) {
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
      sums[row][v] = requantize(sums[row][v], product.terms, v * kLanes);
      pin(sums[row][v]);
    }
  }
  const Narrower<IntTag> narrow(product.narrowing);
  const auto order = hn::SetTableIndices(kInts, kByteOrder.data());
  const int64_t pitch = product.cPitch, columns = product.columns;
  // A full row of the tile then needs no mask.
  const hn::CappedTag<uint8_t, (kVectors == 3 ? 4 : kVectors) * kLanes> rowBytes;
  ONNXFOLD_UNROLLED for (const auto& row : sums) {
    const Sums groups = hn::BitCast(kInts, narrow(row[0], row[1 % kVectors], row[2 % kVectors], row[3 % kVectors]));
    const Sums ordered = kLanes > 4 ? hn::TableLookupLanes(groups, order) : groups;
    storeUpTo(hn::ResizeBitCast(rowBytes, ordered), rowBytes, c, columns);
    c += pitch;
  }
}

template <int kRows, int kVectors>
HWY_INLINE void storeWords(Sums (&sums)[kRows][kVectors], const IntegerProduct& product, uint8_t* c) {
  if (product.output == IntegerProduct::Output::Floats) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
        sums[row][v] = hn::BitCast(kInts, scaleSums(sums[row][v], product.terms, v * kLanes));
        pin(sums[row][v]);
      }
    }
  }
  const int64_t pitch = product.cPitch, lastCount = product.columns - (kVectors - 1) * kLanes;
  ONNXFOLD_UNROLLED for (const auto& row : sums) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      storeUpTo(row[v], kInts, reinterpret_cast<int32_t*>(c) + v * kLanes, v + 1 < kVectors ? kLanes : lastCount);
    }
    c += pitch;
  }
}

HWY_INLINE Sums loadGroups(const uint8_t* from) { return hn::BitCast(kInts, hn::LoadU(kBytes, from)); }

/// Sums by dot products of one group of a row with one group of each column.
template <DotFormat kDotFormat>
struct ByDots {
  static constexpr DotFormat kFormat = kDotFormat;
  // NEON holds four groups of each row in a register, which leaves room for five rows.
  static constexpr int kTileRows = kIsNeon ? 5 : 6, kGroupsPerStep = 1;

#if HWY_ARCH_ARM_A64
  template <int kLane, int kRows, int kVectors>
  static HWY_INLINE void stepByLane(Sums (&sums)[kRows][kVectors], const Sums (&groups)[kRows], const int32_t* b) {
    Sums weights[kVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] =
        hn::Load(kInts, b + (kLane * kVectors + v) * kLanes);
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Sums weight = weightsForLane<kFormat>(weights[v]);
      ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row)
          addDotByLane<kFormat, kLane>(sums[row][v], groups[row], weight);
    }
  }
#endif

  template <int kRows, int kVectors>
  static HWY_INLINE void accumulate(Sums (&sums)[kRows][kVectors], const IntegerProduct& product, const uint8_t* a) {
    const uint8_t* end = a + product.groups * sizeof(int32_t);
    const int32_t* b = product.panel;
#if HWY_ARCH_ARM_A64
    for (const uint8_t* last = a + product.groups / 4 * sizeof(Sums); a != last; a += sizeof(Sums)) {
      Sums groups[kRows];
      ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) groups[row] = loadGroups(a + row * product.aPitch);
      stepByLane<0>(sums, groups, b);
      stepByLane<1>(sums, groups, b);
      stepByLane<2>(sums, groups, b);
      stepByLane<3>(sums, groups, b);
      b += 4 * kVectors * kLanes;
    }
    if (a == end) return;
#endif
    do {
      Sums weights[kVectors];
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(kInts, b + v * kLanes);
      ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
        int32_t group = 0;
        std::memcpy(&group, a + row * product.aPitch, sizeof(group));
        ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[row][v] =
            addDot<kFormat>(sums[row][v], hn::Set(kInts, group), weights[v]);
      }
      a += sizeof(int32_t);
      b += kVectors * kLanes;
    } while (a != end);
  }
};

#if HWY_ARCH_ARM_A64
/// Sums by smmla, which does twice the work of sdot. A vector holds two groups of each of two rows, or of two columns.
struct ByMatrices {
  static constexpr DotFormat kFormat = DotFormat::SignedQuads;
  static constexpr int kTileRows = 4, kGroupsPerStep = 2;

  static HWY_INLINE Sums lowerHalves(Sums a, Sums b) { return hn::ConcatLowerLower(kInts, b, a); }
  static HWY_INLINE Sums upperHalves(Sums a, Sums b) { return hn::ConcatUpperUpper(kInts, b, a); }

  template <int kPairs, int kBlocks>
  static HWY_INLINE void step(Sums (&blocks)[kPairs][kBlocks], const Sums (&rows)[kPairs], const int32_t* b) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kBlocks; ++i) {
      const Sums columns = hn::Load(kInts, b + i * kLanes);
      ONNXFOLD_UNROLLED for (int pair = 0; pair < kPairs; ++pair)
          addMatrixProduct(blocks[pair][i], rows[pair], columns);
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void accumulate(Sums (&sums)[kRows][kVectors], const IntegerProduct& product, const uint8_t* a) {
    // A single row is paired with itself.
    constexpr int kPairs = (kRows + 1) / 2, kNext = kRows > 1 ? 1 : 0, kStep = 2 * kVectors * kLanes;
    Sums blocks[kPairs][2 * kVectors], lower[kPairs], upper[kPairs];
    ONNXFOLD_UNROLLED for (int row = 0; row < kRows; row += 2) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        blocks[row / 2][2 * v] = lowerHalves(sums[row][v], sums[row + kNext][v]);
        blocks[row / 2][2 * v + 1] = upperHalves(sums[row][v], sums[row + kNext][v]);
      }
    }
    const auto loadRows = [&](auto tag) HWY_ATTR {
      ONNXFOLD_UNROLLED for (int row = 0; row < kRows; row += 2) {
        const Sums first = hn::ResizeBitCast(kInts, hn::LoadU(tag, a + row * product.aPitch)),
                   second = hn::ResizeBitCast(kInts, hn::LoadU(tag, a + (row + kNext) * product.aPitch));
        lower[row / 2] = lowerHalves(first, second);
        upper[row / 2] = upperHalves(first, second);
      }
    };
    const int32_t* b = product.panel;
    for (const uint8_t* last = a + product.groups / 4 * sizeof(Sums); a != last; a += sizeof(Sums), b += 2 * kStep) {
      loadRows(kBytes);
      step(blocks, lower, b);
      step(blocks, upper, b + kStep);
    }
    if (product.groups % 4 != 0) {
      loadRows(hn::Full64<uint8_t>());
      step(blocks, lower, b);
    }
    ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Sums left = blocks[row / 2][2 * v], right = blocks[row / 2][2 * v + 1];
        sums[row][v] = row % 2 == 0 ? lowerHalves(left, right) : upperHalves(left, right);
      }
    }
  }
};
#endif

/// Not inlined: the constants of the stores would be kept in registers, and the sums spilled.
template <class Method, int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(const IntegerProduct& product, int64_t firstRow) {
  Sums sums[kRows][kVectors];
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const Sums start = hn::LoadU(kInts, product.terms.start + v * kLanes);
    ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) sums[row][v] = start;
  }
  if (Method::kFormat != DotFormat::Pairs && product.rowSums) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Sums factors = hn::LoadU(kInts, product.rowSumFactors + v * kLanes);
      ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
        sums[row][v] = hn::MulAdd(hn::Set(kInts, product.rowSums[firstRow + row]), factors, sums[row][v]);
      }
    }
  }
  Method::accumulate(sums, product, product.a + firstRow * product.aPitch);
  uint8_t* c = product.c + firstRow * product.cPitch;
  if (product.output == IntegerProduct::Output::Bytes) {
    storeBytes(sums, product, c);
  } else {
    storeWords(sums, product, c);
  }
}

template <class Method, int kVectors = kTileVectors>
void multiplyPanel(const IntegerProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanes) return multiplyPanel<Method, kVectors - 1>(product);
  }
  constexpr int kTileRows = Method::kTileRows;
  int64_t row = 0;
  for (; row + kTileRows <= product.rows; row += kTileRows) multiplyTile<Method, kTileRows, kVectors>(product, row);
  for (; row < product.rows; ++row) multiplyTile<Method, 1, kVectors>(product, row);
}

template <DotFormat kFormat>
void convertRow(const uint8_t* from, int64_t size, uint8_t flip, uint8_t* to) {
  using Element = std::conditional_t<kFormat == DotFormat::Pairs, uint16_t, uint8_t>;
  const hn::ScalableTag<Element> elements;
  const hn::Rebind<uint8_t, decltype(elements)> bytes;
  for (int64_t i = 0; i < size; i += hn::MaxLanes(bytes)) {
    const auto flipped = hn::Xor(loadUpTo(bytes, from + i, size - i), hn::Set(bytes, flip));
    if constexpr (kFormat == DotFormat::Pairs) {
      hn::StoreU(hn::PromoteTo(elements, flipped), elements, reinterpret_cast<Element*>(to) + i);
    } else {
      hn::StoreU(flipped, bytes, to + i);
    }
  }
}

int32_t sumRow(const uint8_t* from, int64_t size, uint8_t flip) {
  const hn::ScalableTag<uint64_t> longs;
  const auto flips = hn::Set(kBytes, flip);
  auto sums = hn::Zero(longs);
  int64_t i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes)
    sums = hn::Add(sums, hn::SumsOf8(hn::Xor(hn::LoadU(kBytes, from + i), flips)));
  if (i < size) sums = hn::Add(sums, hn::SumsOf8(hn::Xor(hn::LoadNOr(flips, kBytes, from + i, size - i), flips)));
  return static_cast<int32_t>(hn::ReduceSum(longs, sums));
}

template <class Method>
constexpr IntegerGemmKernels kKernelsOf{Method::kFormat,
                                        kLanes,
                                        Method::kTileRows,
                                        (kTileVectors * kLanes),
                                        Method::kGroupsPerStep,
                                        multiplyPanel<Method>,
                                        convertRow<Method::kFormat>,
                                        sumRow};

const IntegerGemmKernels& chooseKernels() {
#if HWY_ARCH_ARM_A64
  if (armDot() == ArmDot::None) return kKernelsOf<ByDots<DotFormat::Pairs>>;
  if (armDot() == ArmDot::Smmla) return kKernelsOf<ByMatrices>;
#endif
  return kKernelsOf<ByDots<kBestFormat>>;
}

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const IntegerGemmKernels& integerGemmKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, chooseKernels)(); }

}  // namespace onnxfold::cpu
#endif
