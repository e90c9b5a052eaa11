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

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// From a table of 16, by the lowest bits of each lane.
HWY_INLINE FloatVector lookUp(const float* table, FloatVector bits) {
  return FloatVector{_mm512_permutexvar_ps(_mm512_castps_si512(bits.raw), hn::Load(kFloats, table).raw)};
}
#endif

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
  const FloatVector power = hn::MulByFloorPow2(lookUp(kPowers, shifted), n);
  return hn::MulAdd(power, polynomial(r, 1.F, -1.F, 0.500016F, -0.166671F), splat(1));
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

/// The normal distribution function, to within 1e-7; exactly 0 or 1 far out.
HWY_INLINE FloatVector normalDistribution(FloatVector x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // For each of 16 pieces of the tail beyond |x|, a polynomial through Chebyshev's points. A row has one power.
  // clang-format off
  HWY_ALIGN static constexpr float kPieces[][kLanes] = {
      {0.5F, 0.3516193F, 0.22305843F, 0.12654896F, 0.06377815F, 0.028405512F, 0.011135488F, 0.0038303803F,
       0.0011533109F, 3.033837e-04F, 6.961753e-05F, 1.391856e-05F, 2.422079e-06F, 3.665618e-07F, 4.8214645e-08F, 0},
      {-0.15197802F, -0.14134073F, -0.11369125F, -0.07909697F, -0.047595497F, -0.024771081F, -0.011150573F,
       -0.004341328F, -0.0014619116F, -4.2578738e-04F, -1.0725996e-04F, -2.336984e-05F, -4.403997e-06F, -7.178136e-07F,
       -1.01192825e-07F, 0},
      {-4.7440235e-08F, 0.010255733F, 0.01649909F, 0.01721826F, 0.013814645F, 0.0089873895F, 0.004854771F,
       0.0022051444F, 8.4862363e-04F, 2.7804493e-04F, 7.781746e-05F, 1.8647776e-05F, 3.8328394e-06F, 6.7659676e-07F,
       1.0268281e-07F, 0},
      {0.0036763607F, 0.002922512F, 0.0011536019F, -5.8562524e-04F, -0.0015218781F, -0.0015746359F, -0.0011393727F,
       -6.4170995e-04F, -2.9306518e-04F, -1.1076312e-04F, -3.5054793e-05F, -9.359921e-06F, -2.1192277e-06F,
       -4.0835576e-07F, -6.7146225e-08F, 0},
      {-1.4090606e-06F, -3.5106152e-04F, -4.7934873e-04F, -3.5134735e-04F, -1.14122726e-04F, 6.667583e-05F,
       1.295435e-04F, 1.0936525e-04F, 6.468904e-05F, 2.9658753e-05F, 1.0973712e-05F, 3.3452784e-06F, 8.505949e-07F,
       1.8184001e-07F, 3.2864765e-08F, 0},
      {-7.810805e-05F, -5.3060736e-05F, 2.7526885e-06F, 4.3096665e-05F, 4.6052468e-05F, 2.4377612e-05F, 2.1760236e-06F,
       -8.213547e-06F, -8.57538e-06F, -5.2860323e-06F, -2.3950997e-06F, -8.532398e-07F, -2.4648182e-07F,
       -5.8740287e-08F, -1.1673431e-08F, 0}};
  // clang-format on
  constexpr float kPiecesPerUnit = 2.625F;
  const FloatVector size = hn::Min(hn::Abs(x), splat(15 / kPiecesPerUnit)), rounder = splat(0x1.8p23F);
  const FloatVector shifted = hn::MulAdd(size, splat(kPiecesPerUnit), rounder);
  const FloatVector r = hn::MulSub(size, splat(kPiecesPerUnit), hn::Sub(shifted, rounder));
  FloatVector tail = lookUp(kPieces[5], shifted);
  ONNXFOLD_UNROLLED for (int power = 4; power >= 0; --power) tail =
      hn::MulAdd(tail, r, lookUp(kPieces[power], shifted));
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
#else
  return hn::MulAdd(errorFunction(hn::Mul(x, splat(std::numbers::sqrt2_v<float> / 2))), splat(0.5F), splat(0.5F));
#endif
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
