#include <array>
#include <cstring>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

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
constexpr int kTileRows = kIsNeon ? 5 : 6;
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

/// Not inlined: the constants of the stores would be kept in registers, and the sums spilled.
template <DotFormat kFormat, int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(const IntegerProduct& product, int64_t firstRow) {
  Sums sums[kRows][kVectors];
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const Sums start = hn::LoadU(kInts, product.terms.start + v * kLanes);
    ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) sums[row][v] = start;
  }
  if (kFormat != DotFormat::Pairs && product.rowSums) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Sums factors = hn::LoadU(kInts, product.rowSumFactors + v * kLanes);
      ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
        sums[row][v] = hn::MulAdd(hn::Set(kInts, product.rowSums[firstRow + row]), factors, sums[row][v]);
      }
    }
  }
  const uint8_t *a = product.a + firstRow * product.aPitch, *end = a + product.groups * sizeof(int32_t);
  const int32_t* b = product.panel;
  do {
    Sums weights[kVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(kInts, b + v * kLanes);
    ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
      int32_t group = 0;
      std::memcpy(&group, a + row * product.aPitch, sizeof(group));
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[row][v] =
          addDot<kFormat>(sums[row][v], group, weights[v]);
    }
    a += sizeof(int32_t);
    b += kVectors * kLanes;
  } while (a != end);
  uint8_t* c = product.c + firstRow * product.cPitch;
  if (product.output == IntegerProduct::Output::Bytes) {
    storeBytes(sums, product, c);
  } else {
    storeWords(sums, product, c);
  }
}

template <DotFormat kFormat, int kVectors = kTileVectors>
void multiplyPanel(const IntegerProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanes) return multiplyPanel<kFormat, kVectors - 1>(product);
  }

  int64_t row = 0;
  for (; row + kTileRows <= product.rows; row += kTileRows) multiplyTile<kFormat, kTileRows, kVectors>(product, row);
  for (; row < product.rows; ++row) multiplyTile<kFormat, 1, kVectors>(product, row);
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

template <DotFormat kFormat>
constexpr IntegerGemmKernels kKernelsOf{
    kFormat, kLanes, kTileRows, (kTileVectors * kLanes), multiplyPanel<kFormat>, convertRow<kFormat>, sumRow};

const IntegerGemmKernels& chooseKernels() {
#if HWY_ARCH_ARM_A64
  if (!hasArmDotProduct()) return kKernelsOf<DotFormat::Pairs>;
#endif
  return kKernelsOf<kBestFormat>;
}

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const IntegerGemmKernels& integerGemmKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, chooseKernels)(); }

bool hasArmDotProduct() {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace onnxfold::cpu
#endif
