// Helpers for the integer kernels. Like Highway's own headers, this one is read once per instruction set.
#if defined(ONNXFOLD_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXFOLD_INTEGERS_INL_H
#undef ONNXFOLD_INTEGERS_INL_H
#else
#define ONNXFOLD_INTEGERS_INL_H
#endif

#include "runtime/cpu/kernels/arm_features.h"
#include "runtime/cpu/kernels/integer_kernels.h"
#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {

/// The best format that this instruction set may have. On Arm that depends on the CPU.
inline constexpr DotFormat kBestFormat = kIsNeon                     ? DotFormat::SignedQuads
                                         : HWY_TARGET == HWY_AVX3_DL ? DotFormat::UnsignedQuads
                                                                     : DotFormat::Pairs;

template <DotFormat kFormat, class Sums>
HWY_INLINE Sums addDot(Sums sums, Sums activations, Sums weights) {
  const hn::DFromV<Sums> ints;
  if constexpr (kFormat == DotFormat::Pairs) {
    const hn::Repartition<int16_t, decltype(ints)> shorts;
    const Sums products = hn::WidenMulPairwiseAdd(ints, hn::BitCast(shorts, activations), hn::BitCast(shorts, weights));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // GCC would add into the product's register, and copy the sum back.
    asm volatile("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(products.raw));
#else
    sums = hn::Add(sums, products);
    pin(sums);
#endif
  } else {
    // Highway has sdot only for CPUs that also have BF16, and GCC copies each sum twice around VNNI's intrinsic.
#if HWY_ARCH_ARM_A64
    asm volatile(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
                 : "+w"(sums.raw)
                 : "w"(activations.raw), "w"(weights.raw));
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(activations.raw), "v"(weights.raw));
#endif
  }
  return sums;
}

#if HWY_ARCH_ARM_A64
/// The same with one lane of `activations` for all lanes. Pairs of weights come from `weightsForLane`.
template <DotFormat kFormat, int kLane, class Sums>
HWY_INLINE void addDotByLane(Sums& sums, Sums activations, Sums weights) {
  if constexpr (kFormat == DotFormat::Pairs) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]\n\tsmlal2 %0.4s, %1.8h, %2.h[%3 + 1]"
                 : "+&w"(sums.raw)
                 : "w"(weights.raw), "x"(activations.raw), "i"(2 * kLane));
  } else {
    asm volatile(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.4b[%3]"
                 : "+w"(sums.raw)
                 : "w"(weights.raw), "w"(activations.raw), "i"(kLane));
  }
}

/// The first of each pair goes into the lower half, and the second into the upper.
template <DotFormat kFormat, class Sums>
HWY_INLINE Sums weightsForLane(Sums weights) {
  if constexpr (kFormat != DotFormat::Pairs) return weights;
  const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return Sums(vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(weights.raw), order)));
}

/// Two rows of 8 signed bytes times two such columns. The sums are those of the first row, then of the second.
template <class Sums>
HWY_INLINE void addMatrixProduct(Sums& sums, Sums rows, Sums columns) {
  asm volatile(".arch_extension i8mm\n\tsmmla %0.4s, %1.16b, %2.16b"
               : "+w"(sums.raw)
               : "w"(rows.raw), "w"(columns.raw));
}
#endif

template <class Sums>
HWY_INLINE auto scaleSums(Sums sums, const ColumnTerms& terms, int64_t column) {
  const hn::RebindToFloat<hn::DFromV<Sums>> floats;
  return hn::MulAdd(hn::ConvertTo(floats, sums), hn::LoadU(floats, terms.scale + column),
                    hn::LoadU(floats, terms.offset + column));
}

/// Scales and rounds to even.
template <class Sums>
HWY_INLINE Sums requantize(Sums sums, const ColumnTerms& terms, int64_t column) {
  const auto scaled = scaleSums(sums, terms, column);
#if HWY_ARCH_X86
  // What is out of range becomes the lowest integer, which is right only at one end.
  return hn::NearestIntInRange(hn::DFromV<Sums>(), hn::Min(scaled, hn::Set(hn::DFromV<decltype(scaled)>(), 1e9F)));
#else
  return hn::NearestInt(scaled);
#endif
}

template <class IntTag>
class Narrower {
 public:
  using Ints = hn::Vec<IntTag>;
  static constexpr hn::Repartition<int16_t, IntTag> kShorts{};
  static constexpr hn::Repartition<uint8_t, IntTag> kBytes{};
  using Bytes = hn::Vec<hn::Repartition<uint8_t, IntTag>>;

  HWY_INLINE explicit Narrower(Narrowing narrowing)
      : zero_(hn::Set(kShorts, narrowing.zero)),
        low_(hn::Set(kBytes, narrowing.low)),
        high_(hn::Set(kBytes, narrowing.high)),
        flip_(hn::Set(kBytes, narrowing.flip)) {}

  /// Each block of 16 bytes holds that block's four lanes of a, b, c and d.
  HWY_INLINE Bytes operator()(Ints a, Ints b, Ints c, Ints d) const {
    const auto first = hn::SaturatedAdd(hn::ReorderDemote2To(kShorts, a, b), zero_);
    const auto second = hn::SaturatedAdd(hn::ReorderDemote2To(kShorts, c, d), zero_);
    return hn::Xor(hn::Min(hn::Max(hn::ReorderDemote2To(kBytes, first, second), low_), high_), flip_);
  }

 private:
  hn::Vec<hn::Repartition<int16_t, IntTag>> zero_;
  Bytes low_, high_, flip_;
};

/// The first `count` lanes, or all of them.
template <class Tag>
HWY_INLINE hn::Vec<Tag> loadUpTo(Tag tag, const hn::TFromD<Tag>* from, int64_t count) {
  return count >= static_cast<int64_t>(hn::MaxLanes(tag)) ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
}

template <class Tag>
HWY_INLINE void storeUpTo(hn::Vec<Tag> value, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
  if (count >= static_cast<int64_t>(hn::MaxLanes(tag))) {
    hn::StoreU(value, tag, to);
  } else {
    hn::StoreN(value, tag, to, count);
  }
}

}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
