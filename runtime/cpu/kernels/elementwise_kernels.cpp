#include "runtime/cpu/kernels/elementwise_kernels.h"

#include <cmath>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/elementwise_kernels.cpp"
#include <hwy/foreach_target.h>

// These need Highway's vectors.
#include <hwy/contrib/math/math-inl.h>

#include "runtime/cpu/kernels/halves-inl.h"
#include "runtime/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

using V = FloatVector;

/// A function of one operand reads only a, alpha and beta.
struct Arguments {
  V a, b, c, alpha, beta;
};

/// For what is too rare to be worth vector code.
HWY_NOINLINE V laneByLane(V a, V b, float (*function)(float, float)) {
  HWY_ALIGN float first[kLanes], second[kLanes];
  hn::Store(a, kFloats, first);
  hn::Store(b, kFloats, second);
  for (int64_t i = 0; i < kLanes; ++i) first[i] = function(first[i], second[i]);
  return hn::Load(kFloats, first);
}

HWY_INLINE bool allWithin(V x, float low, float high) {
  return hn::AllTrue(kFloats, hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))));
}

HWY_INLINE V copy(const Arguments& x) { return x.a; }
HWY_INLINE V add(const Arguments& x) { return clampVector(hn::Add(x.a, x.b), x.alpha, x.beta); }
HWY_INLINE V mulAdd(const Arguments& x) { return clampVector(hn::Add(hn::Mul(x.a, x.b), x.c), x.alpha, x.beta); }
HWY_INLINE V sub(const Arguments& x) { return hn::Sub(x.a, x.b); }
HWY_INLINE V mul(const Arguments& x) { return hn::Mul(x.a, x.b); }
HWY_INLINE V div(const Arguments& x) { return hn::Div(x.a, x.b); }
HWY_INLINE V pow(const Arguments& x) { return laneByLane(x.a, x.b, ::powf); }
HWY_INLINE V max(const Arguments& x) { return maxOrNaN(x.a, x.b); }
HWY_INLINE V min(const Arguments& x) { return minOrNaN(x.a, x.b); }
HWY_INLINE V clip(const Arguments& x) { return clampVector(x.a, x.alpha, x.beta); }
HWY_INLINE V abs(const Arguments& x) { return hn::Abs(x.a); }
HWY_INLINE V neg(const Arguments& x) { return hn::Neg(x.a); }
HWY_INLINE V floor(const Arguments& x) { return hn::Floor(x.a); }
HWY_INLINE V ceil(const Arguments& x) { return hn::Ceil(x.a); }
HWY_INLINE V round(const Arguments& x) { return hn::Round(x.a); }
HWY_INLINE V sqrt(const Arguments& x) { return hn::Sqrt(x.a); }
HWY_INLINE V reciprocal(const Arguments& x) { return hn::Div(splat(1), x.a); }
HWY_INLINE V cube(const Arguments& x) { return hn::Mul(hn::Mul(x.a, x.a), x.a); }
HWY_INLINE V sign(const Arguments& x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x.a), splat(0)), hn::CopySign(splat(1), x.a), x.a);
}
HWY_INLINE V roundToHalf(const Arguments& x) { return fromHalves(toHalves(x.a)); }

HWY_INLINE V whereNegative(V x, V replacement) { return hn::IfThenElse(hn::Lt(x, splat(0)), replacement, x); }
HWY_INLINE V prelu(const Arguments& x) { return whereNegative(x.a, hn::Mul(x.a, x.b)); }
HWY_INLINE V leakyRelu(const Arguments& x) { return whereNegative(x.a, hn::Mul(x.a, x.alpha)); }
HWY_INLINE V thresholdedRelu(const Arguments& x) { return hn::IfThenElseZero(hn::Gt(x.a, x.alpha), x.a); }
HWY_INLINE V shrink(const Arguments& x) {
  return hn::IfThenElse(hn::Lt(x.a, hn::Neg(x.beta)), hn::Add(x.a, x.alpha),
                        hn::IfThenElseZero(hn::Gt(x.a, x.beta), hn::Sub(x.a, x.alpha)));
}
HWY_INLINE V softsign(const Arguments& x) { return hn::Div(x.a, hn::Add(splat(1), hn::Abs(x.a))); }
HWY_INLINE V hardSigmoid(const Arguments& x) { return clampTo(hn::MulAdd(x.a, x.alpha, x.beta), 0, 1); }
HWY_INLINE V hardSwish(const Arguments& x) { return hn::Mul(x.a, hardSigmoid(x)); }

HWY_INLINE V exp(const Arguments& x) { return exponential(x.a); }
HWY_INLINE V erf(const Arguments& x) { return errorFunction(x.a); }
HWY_INLINE V tanh(const Arguments& x) { return hyperbolicTangent(x.a); }
HWY_INLINE V sigmoid(const Arguments& x) { return sigmoidTimes(x.a, splat(1)); }
HWY_INLINE V swish(const Arguments& x) { return sigmoidTimes(hn::Mul(x.a, x.alpha), x.a); }
HWY_INLINE V gelu(const Arguments& x) { return hn::Mul(x.a, normalDistribution(x.a)); }
/// (1 + tanh u) / 2 is the sigmoid of 2u.
HWY_INLINE V geluTanh(const Arguments& x) {
  constexpr float kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return sigmoidTimes(hn::Mul(x.a, polynomial(hn::Mul(x.a, x.a), kLinear, kLinear * 0.044715F)), x.a);
}

// Highway's functions hold only on part of the range.
HWY_INLINE V log(const Arguments& x) {
  // Lanes past the end of a row are 0, and must not send every tail down the slow path.
  const auto isZero = hn::Eq(x.a, splat(0));
  const V positive = hn::IfThenElse(isZero, splat(1), x.a);
  if (!allWithin(positive, std::numeric_limits<float>::min(), 1e38F)) {
    return laneByLane(x.a, x.a, [](float a, float) { return std::log(a); });
  }
  return hn::IfThenElse(isZero, splat(-kFloatInfinity), hn::Log(kFloats, positive));
}
constexpr float kWidestAngle = 8000;
HWY_INLINE V sin(const Arguments& x) {
  if (allWithin(x.a, -kWidestAngle, kWidestAngle)) return hn::Sin(kFloats, x.a);
  return laneByLane(x.a, x.a, [](float a, float) { return std::sin(a); });
}
HWY_INLINE V cos(const Arguments& x) {
  if (allWithin(x.a, -kWidestAngle, kWidestAngle)) return hn::Cos(kFloats, x.a);
  return laneByLane(x.a, x.a, [](float a, float) { return std::cos(a); });
}
HWY_INLINE V softplus(const Arguments& x) {
  return hn::Add(clampTo(x.a, 0, kFloatInfinity), hn::Log1p(kFloats, exponential(hn::Neg(hn::Abs(x.a)))));
}
/// tanh(softplus x) is n / (n + 2), with n = e^x * (e^x + 2).
HWY_INLINE V mish(const Arguments& x) {
  const V power = exponential(hn::Min(x.a, splat(20)));
  const V n = hn::Mul(power, hn::Add(power, splat(2)));
  return hn::Mul(x.a, hn::Div(n, hn::Add(n, splat(2))));
}
HWY_INLINE V expMinusOne(V x) { return hn::Expm1(kFloats, clampTo(x, -20, 0)); }
HWY_INLINE V selu(const Arguments& x) {
  return hn::Mul(x.beta, whereNegative(x.a, hn::Mul(x.alpha, expMinusOne(x.a))));
}
HWY_INLINE V celu(const Arguments& x) {
  const V scaled = hn::Div(x.a, x.alpha);
  // A negative alpha makes the exponent positive.
  const V rise = hn::IfThenElse(hn::Gt(scaled, splat(0)), hn::Sub(exponential(scaled), splat(1)), expMinusOne(scaled));
  return whereNegative(x.a, hn::Mul(x.alpha, rise));
}

HWY_INLINE V dequantize(const Arguments& x) { return hn::Mul(hn::Sub(x.a, x.c), x.b); }
/// Adding this rounds, and leaves the integer in the low bits.
constexpr float kRounder = 0x1.8p23F;
/// NaN gives the lowest value. The result is `kRounder` too large.
HWY_INLINE V quantize(const Arguments& x) {
  const V steps = hn::Div(x.a, x.b), lowest = splat(-512);
  return hn::Add(hn::Add(hn::IfThenElse(hn::Gt(steps, lowest), hn::Min(steps, splat(512)), lowest), splat(kRounder)),
                 x.c);
}

template <class T>
HWY_INLINE V loadOperand(const BlockOperand& operand, int64_t row, int64_t column, int64_t count) {
  const T* from = static_cast<const T*>(operand.data) + row * operand.pitch + (column & operand.columnMask);
  if constexpr (std::is_same_v<T, float>) {
    return loadSome(from, count);
  } else if constexpr (std::is_same_v<T, uint16_t>) {
    return loadHalves(from, count);
  } else {
    const hn::Rebind<T, FloatTag> bytes;
    const auto loaded = count >= kLanes ? hn::LoadU(bytes, from) : hn::LoadN(bytes, from, count);
    return hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<FloatTag>(), loaded));
  }
}

HWY_INLINE void storeResult(V value, float* to, int64_t count) { storeSome(value, to, count); }

HWY_INLINE void storeResult(V value, uint16_t* to, int64_t count) { storeHalves(value, to, count); }

/// Takes what `quantize` gives, and takes `kRounder` off again.
template <class Byte>
HWY_INLINE void storeResult(V value, Byte* to, int64_t count) {
  const hn::Rebind<Byte, FloatTag> bytes;
  const hn::RebindToSigned<FloatTag> ints;
  const auto narrow = hn::DemoteTo(bytes, hn::Sub(hn::BitCast(ints, value), hn::BitCast(ints, splat(kRounder))));
  if (count >= kLanes) {
    hn::StoreU(narrow, bytes, to);
  } else {
    hn::StoreN(narrow, bytes, to, count);
  }
}

template <V (*kCompute)(const Arguments&), int kOperands = 1, class In = float, class Out = float>
void mapBlock(const ElementwiseBlock& given) {
  // A copy, which the stores cannot alias.
  const ElementwiseBlock block = given;
  Arguments x{splat(0), splat(0), splat(0), splat(block.alpha), splat(block.beta)};
  for (int64_t row = 0; row < block.rows; ++row) {
    Out* out = static_cast<Out*>(block.out) + row * block.outPitch;
    forEachVector(block.columns, [&](int64_t column, int64_t count) HWY_ATTR __attribute__((always_inline)) {
      x.a = loadOperand<In>(block.operands[0], row, column, count);
      if constexpr (kOperands > 1) x.b = loadOperand<float>(block.operands[1], row, column, count);
      if constexpr (kOperands > 2) x.c = loadOperand<float>(block.operands[2], row, column, count);
      storeResult(kCompute(x), out + column, count);
    });
  }
}

template <class Byte>
void addBytes(const ElementwiseBlock& given) {
  const ElementwiseBlock block = given;
  const ByteScales bytes = *block.bytes;
  const auto scaled = [&](V x, int i) HWY_ATTR { return Arguments{x, splat(bytes.scales[i]), splat(bytes.zeros[i])}; };
  for (int64_t row = 0; row < block.rows; ++row) {
    Byte* out = static_cast<Byte*>(block.out) + row * block.outPitch;
    forEachVector(block.columns, [&](int64_t column, int64_t count) HWY_ATTR __attribute__((always_inline)) {
      const V a = dequantize(scaled(loadOperand<Byte>(block.operands[0], row, column, count), 0));
      const V b = dequantize(scaled(loadOperand<Byte>(block.operands[1], row, column, count), 1));
      storeResult(quantize(scaled(add({a, b, b, splat(block.alpha), splat(block.beta)}), 2)), out + column, count);
    });
  }
}

}  // namespace

BlockFunction findBlockFunction(Function function) {
  // clang-format off
  switch (function) {
    case Function::Copy: return mapBlock<copy>;
    case Function::Add: return mapBlock<add, 2>;
    case Function::MulAdd: return mapBlock<mulAdd, 3>;
    case Function::Sub: return mapBlock<sub, 2>;
    case Function::Mul: return mapBlock<mul, 2>;
    case Function::Div: return mapBlock<div, 2>;
    case Function::Pow: return mapBlock<pow, 2>;
    case Function::Max: return mapBlock<max, 2>;
    case Function::Min: return mapBlock<min, 2>;
    case Function::PRelu: return mapBlock<prelu, 2>;
    case Function::Clip: return mapBlock<clip>;
    case Function::Abs: return mapBlock<abs>;
    case Function::Neg: return mapBlock<neg>;
    case Function::Sign: return mapBlock<sign>;
    case Function::Floor: return mapBlock<floor>;
    case Function::Ceil: return mapBlock<ceil>;
    case Function::Round: return mapBlock<round>;
    case Function::Sqrt: return mapBlock<sqrt>;
    case Function::Reciprocal: return mapBlock<reciprocal>;
    case Function::Cube: return mapBlock<cube>;
    case Function::RoundToHalf: return mapBlock<roundToHalf>;
    case Function::LeakyRelu: return mapBlock<leakyRelu>;
    case Function::ThresholdedRelu: return mapBlock<thresholdedRelu>;
    case Function::Shrink: return mapBlock<shrink>;
    case Function::Softsign: return mapBlock<softsign>;
    case Function::HardSigmoid: return mapBlock<hardSigmoid>;
    case Function::HardSwish: return mapBlock<hardSwish>;
    case Function::Exp: return mapBlock<exp>;
    case Function::Log: return mapBlock<log>;
    case Function::Sin: return mapBlock<sin>;
    case Function::Cos: return mapBlock<cos>;
    case Function::Erf: return mapBlock<erf>;
    case Function::Tanh: return mapBlock<tanh>;
    case Function::Sigmoid: return mapBlock<sigmoid>;
    case Function::Swish: return mapBlock<swish>;
    case Function::Gelu: return mapBlock<gelu>;
    case Function::GeluTanh: return mapBlock<geluTanh>;
    case Function::Softplus: return mapBlock<softplus>;
    case Function::Mish: return mapBlock<mish>;
    case Function::Selu: return mapBlock<selu>;
    case Function::Celu: return mapBlock<celu>;
    case Function::DequantizeUnsigned: return mapBlock<dequantize, 3, uint8_t>;
    case Function::DequantizeSigned: return mapBlock<dequantize, 3, int8_t>;
    case Function::QuantizeUnsigned: return mapBlock<quantize, 3, float, uint8_t>;
    case Function::QuantizeSigned: return mapBlock<quantize, 3, float, int8_t>;
    case Function::AddUnsigned: return addBytes<uint8_t>;
    case Function::AddSigned: return addBytes<int8_t>;
    case Function::WidenHalf: return mapBlock<copy, 1, uint16_t>;
    case Function::NarrowToHalf: return mapBlock<copy, 1, float, uint16_t>;
  }
  // clang-format on
  return nullptr;
}

}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

BlockFunction blockFunction(Isa isa, Function function) { return ONNXFOLD_FOR_ISA(isa, findBlockFunction)(function); }

}  // namespace onnxfold::cpu
#endif
