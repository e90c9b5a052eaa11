// Conversions between float and the bits of float16. Like Highway's own headers, this one is read once per instruction
// set.
#if defined(ONNXFOLD_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXFOLD_HALVES_INL_H
#undef ONNXFOLD_HALVES_INL_H
#else
#define ONNXFOLD_HALVES_INL_H
#endif

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {

using HalfBitsTag = hn::Rebind<uint16_t, FloatTag>;
using HalfBits = hn::Vec<HalfBitsTag>;
inline constexpr HalfBitsTag kHalfBits;

#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)

HWY_INLINE FloatVector fromHalves(HalfBits bits) {
  return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, FloatTag>(), bits));
}

HWY_INLINE HalfBits toHalves(FloatVector x) {
  return hn::BitCast(kHalfBits, hn::DemoteTo(hn::Rebind<hwy::float16_t, FloatTag>(), x));
}

#else

// Without an instruction for it, Highway's conversions lose infinity and NaN.

HWY_INLINE FloatVector fromHalves(HalfBits bits) {
  const hn::RebindToSigned<FloatTag> ints;
  const auto wide = hn::PromoteTo(ints, bits), magnitude = hn::And(wide, hn::Set(ints, 0x7fff));
  const FloatVector finite = hn::Mul(hn::BitCast(kFloats, hn::ShiftLeft<13>(magnitude)), hn::Set(kFloats, 0x1p112F));
  const auto special = hn::IfThenElseZero(hn::Ge(magnitude, hn::Set(ints, 0x7c00)), hn::Set(ints, 0x7f800000));
  return hn::Or(finite, hn::BitCast(kFloats, hn::Or(special, hn::ShiftLeft<16>(hn::Xor(wide, magnitude)))));
}

HWY_INLINE HalfBits toHalves(FloatVector x) {
  const hn::RebindToSigned<FloatTag> ints;
  const FloatVector magnitude = hn::Min(hn::Abs(x), hn::Set(kFloats, 65536.F)), half = hn::Set(kFloats, 0.5F);
  const auto bits = hn::BitCast(ints, magnitude), odd = hn::And(hn::ShiftRight<13>(bits), hn::Set(ints, 1));
  const auto normal = hn::ShiftRight<13>(hn::Add(hn::Add(bits, odd), hn::Set(ints, 0xfff - (112 << 23))));
  // The last place of 0.5 is that of a subnormal float16, so the addition rounds.
  const auto subnormal = hn::Sub(hn::BitCast(ints, hn::Add(magnitude, half)), hn::BitCast(ints, half));
  const auto finite =
      hn::IfThenElse(hn::RebindMask(ints, hn::Lt(magnitude, hn::Set(kFloats, 0x1p-14F))), subnormal, normal);
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(ints, x)), hn::Set(ints, 0x8000));
  return hn::DemoteTo(kHalfBits,
                      hn::Or(sign, hn::IfThenElse(hn::RebindMask(ints, hn::IsNaN(x)), hn::Set(ints, 0x7e00), finite)));
}

#endif

/// The first `count` lanes, or all of them.
HWY_INLINE FloatVector loadHalves(const uint16_t* from, int64_t count) {
  return fromHalves(count >= kLanes ? hn::LoadU(kHalfBits, from) : hn::LoadN(kHalfBits, from, count));
}

HWY_INLINE void storeHalves(FloatVector value, uint16_t* to, int64_t count) {
  if (count >= kLanes) {
    hn::StoreU(toHalves(value), kHalfBits, to);
  } else {
    hn::StoreN(toHalves(value), kHalfBits, to, count);
  }
}

}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
