// Transcendental functions of float vectors, for every argument: NaN stays NaN. The coefficients are minimax fits of
// the relative error. Like Highway's own headers, this one is read once per instruction set.
#if defined(ONNXFOLD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXFOLD_MATH_INL_H
#undef ONNXFOLD_MATH_INL_H
#else
#define ONNXFOLD_MATH_INL_H
#endif

#include <limits>
#include <numbers>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {

inline constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE FloatVector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE FloatVector clampTo(FloatVector x, float low, float high) { return clampVector(x, splat(low), splat(high)); }

/// Highway's Max treats NaN differently on each target. This one gives NaN if either operand is.
HWY_INLINE FloatVector maxOrNaN(FloatVector a, FloatVector b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE FloatVector minOrNaN(FloatVector a, FloatVector b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

/// The coefficients start with the constant one.
template <class... Rest>
HWY_INLINE FloatVector polynomial(FloatVector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// e^x = mantissa * 2^exponent.
struct SplitExp {
  FloatVector mantissa, exponent;
  /// The exponent as an integer in the low bits, plus a multiple of 512.
  hn::Vec<hn::RebindToSigned<FloatTag>> exponentBits;
};

HWY_INLINE SplitExp splitExp(FloatVector x) {
  // Adding this leaves no bits for a fraction.
  const FloatVector rounder = splat(0x1.8p23F);
  const FloatVector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const FloatVector n = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first of which is short enough for an exact product.
  constexpr float kLn2High = 0x1.62ep-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const FloatVector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  return {polynomial(r, 1.F, 1.F, 0.499992281F, 0.166671157F, 0.0418905541F, 0.00831247959F), n,
          hn::BitCast(hn::RebindToSigned<FloatTag>(), shifted)};
}

/// 2^n for n in [-126, 127]; 0 for -127. Only the low 9 bits of n count.
HWY_INLINE FloatVector powerOfTwo(hn::Vec<hn::RebindToSigned<FloatTag>> n) {
  const hn::RebindToSigned<FloatTag> ints;
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(n, hn::Set(ints, 127))));
}

HWY_INLINE FloatVector exponential(FloatVector x) {
  const SplitExp parts = splitExp(clampTo(x, -104.5F, 89.F));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::MulByFloorPow2(parts.mantissa, parts.exponent);
#else
  // Two factors reach the subnormal numbers and infinity.
  const auto half = hn::ShiftRight<1>(parts.exponentBits);
  return hn::Mul(hn::Mul(parts.mantissa, powerOfTwo(half)), powerOfTwo(hn::Sub(parts.exponentBits, half)));
#endif
}

/// For softmax: x is at most 0. What is tiny becomes 0, since products with subnormal numbers are slow.
HWY_INLINE FloatVector exponentialOfNegative(FloatVector x) {
  const SplitExp parts = splitExp(x);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const FloatVector power = hn::MulByFloorPow2(parts.mantissa, parts.exponent);
#else
  const FloatVector power = hn::Mul(parts.mantissa, powerOfTwo(parts.exponentBits));
#endif
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87.F)), power);
}

/// 1 + e^-x.
HWY_INLINE FloatVector logisticDivisor(FloatVector x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // One vector holds 2^(i/16), which leaves a short polynomial.
  HWY_ALIGN static constexpr float kPowers[] = {
      1,           1.04427378F, 1.09050773F, 1.13878863F, 1.18920712F, 1.24185781F, 1.29683955F, 1.35425555F,
      1.41421356F, 1.47682615F, 1.54221083F, 1.61049033F, 1.68179283F, 1.75625216F, 1.83400809F, 1.91520656F};
  constexpr float kLn2High = 0x1.62ep-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const FloatVector bounded = clampTo(x, -89.F, 32.F), rounder = splat(0x1.8p19F);
  const FloatVector shifted = hn::NegMulAdd(bounded, splat(std::numbers::log2e_v<float>), rounder);
  const FloatVector n = hn::Sub(shifted, rounder);
  const FloatVector r = hn::MulAdd(n, splat(kLn2Low), hn::MulAdd(n, splat(kLn2High), bounded));
  const FloatVector power(_mm512_permutexvar_ps(_mm512_castps_si512(shifted.raw), hn::Load(kFloats, kPowers).raw));
  return hn::MulAdd(hn::MulByFloorPow2(power, n), polynomial(r, 1.F, -1.F, 0.500016F, -0.166671F), splat(1));
#else
  return hn::Add(splat(1), exponential(hn::Neg(x)));
#endif
}

HWY_INLINE FloatVector sigmoidTimes(FloatVector x, FloatVector factor) { return hn::Div(factor, logisticDivisor(x)); }

/// Exactly 1 from 4 on.
HWY_INLINE FloatVector errorFunction(FloatVector value) {
  const FloatVector x = clampTo(value, -4, 4), s = hn::Mul(x, x);
  const FloatVector p =
      polynomial(s, 1.12837923F, 0.180652812F, 0.051395122F, 0.00333626545F, 0.000273304293F, 2.09526252e-06F);
  const FloatVector q = polynomial(s, 1.F, 0.493433923F, 0.110021353F, 0.014102757F, 0.00105536054F, 3.79649173e-05F);
  return clampTo(hn::Div(hn::Mul(x, p), q), -1, 1);
}

/// Exactly 1 from 10 on.
HWY_INLINE FloatVector hyperbolicTangent(FloatVector value) {
  const FloatVector x = clampTo(value, -10, 10), s = hn::Mul(x, x);
  const FloatVector p = polynomial(s, 1.F, 0.133839801F, 0.00349899521F, 2.06612494e-05F, 1.3419803e-08F);
  const FloatVector q = polynomial(s, 1.F, 0.46717301F, 0.0258902032F, 0.000329103699F, 7.80472192e-07F);
  return clampTo(hn::Div(hn::Mul(x, p), q), -1, 1);
}

}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
