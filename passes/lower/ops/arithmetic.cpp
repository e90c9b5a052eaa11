#include <cmath>

#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

bool isWhole(const Term& x) { return isInteger(x.type()); }

/// Below opset 7 the second operand may line up with any axis of the first.
Results withNumpyBroadcast(Formula& f) {
  const std::optional<int64_t> axis = f.params<BinaryParams>().legacyAxis;
  if (!axis) return {};
  Ints ones;
  for (int64_t i = f[1].rank(); *axis + i < f[0].rank(); ++i) ones.push_back(i);
  return binary(f.node().op(), f[0], f[1].unsqueeze(ones));
}

Results inPairs(Formula& f) {
  const Op op = f.node().is(Min) || f.node().is(Max) ? f.node().op() : Add;
  if (op != Add && f.node().inputCount() == 2) return {};
  Term all = f[0];
  for (size_t i = 1; i < f.node().inputCount(); ++i) all = binary(op, all, f[i]);
  return f.node().is(Mean) ? all / static_cast<double>(f.node().inputCount()) : all;
}

Results extremeAsClip(Formula& f) {
  const auto bound = f.node().inputCount() == 2 ? scalarOperation(f.node()) : std::nullopt;
  if (!bound || std::abs(bound->number) > 0x1p53) return {};
  const Term x(f, *bound->operand);
  // ONNX Runtime takes a bound that is left out for the largest finite number.
  if (isFloating(x.type()))
    return f(Clip, {x, x.like(f.node().is(Max) ? bound->number : -INFINITY),
                    x.like(f.node().is(Max) ? INFINITY : bound->number)});
  return f.node().is(Max) ? clip(x, bound->number, INFINITY) : clip(x, -INFINITY, bound->number);
}

Results extremeByChoice(Formula& f) {
  if (f.node().inputCount() != 2) return {};
  const Term isBeyond = f.node().is(Max) ? less(f[0], f[1]) : less(f[1], f[0]);
  const Term extreme = where(isBeyond, f[1], f[0]);
  // A NaN fails the comparison, which keeps only one in the first place.
  return isFloating(f[1].type()) && f[1]->facts().range.mayBeNaN ? where(f[1].apply(IsNaN), f[1], extreme) : extreme;
}

Results powerByProducts(Formula& f) {
  constexpr double kMaxExponent = 16;
  const auto exponent = scalarOperation(f.node());
  if (!exponent || exponent->numberFirst || (isWhole(f[0]) && exponent->number < 0)) return {};
  const double size = std::abs(exponent->number);
  if (size < 0.5 || size > kMaxExponent || (size != std::trunc(size) && (size != 0.5 || isWhole(f[0])))) return {};
  Term power = size == 0.5 ? f[0].apply(Sqrt) : f[0];
  for (int count = 1; count < size; ++count) power = power * f[0];
  return exponent->number < 0 ? 1 / power : power;
}

/// Before opset 12 base and exponent are floats of one type.
Results powerOfOneType(Formula& f) {
  if (isWhole(f[0]) && isWhole(f[1])) return {};
  const ElementType type = isWhole(f[0]) ? ElementType::Double : f[0].type();
  if (f[0].type() == type && f[1].type() == type) return {};
  return binary(Pow, f[0].cast(type), f[1].cast(type)).cast(f[0].type());
}

/// By squaring. Beyond the exponent 127 all has overflowed but the powers of 0, 1 and -1, which need only its parity.
Results wholePower(Formula& f) {
  if (!isWhole(f[0]) || !isWhole(f[1])) return {};
  const Term given = f[1].cast(ElementType::Int64), size = given.apply(Abs);
  Term exponent = where(less(size, 128), size, size - size / 2 * 2 + 126), square = f[0].cast(ElementType::Int64);
  Term power = where(binary(And, less(given, 0), less(1, square.apply(Abs))), square.like(0), 1);
  for (int bit = 0; bit < 7; ++bit) {
    const Term half = exponent / 2;
    power = power * where(less(half * 2, exponent), square, 1);
    exponent = half;
    square = square * square;
  }
  return power.cast(f[0].type());
}

Results remainder(Formula& f) {
  const Term a = f[0], b = f[1];
  if (f.params<BinaryParams>().fmod && !isWhole(a)) return {};
  const Term rest = isWhole(a) ? a - a / b * b : f.with(Mod, {a, b}, Attributes().setInt("fmod", 1));
  if (f.params<BinaryParams>().fmod || (isWhole(a) && !isSigned(a.type()))) return rest;
  const Term isNegative = less(b, 0), moved = where(binary(Xor, less(rest, 0), isNegative), rest + b, rest);
  return where(equal(rest, 0), isWhole(a) ? rest : where(isNegative, b.like(-0.0), 0), moved);
}

Results roundToEven(Formula& f) {
  const Term x = f[0], below = x.apply(Floor), fraction = x - below;
  const Term isOdd = less((below / 2).apply(Floor) * 2, below);
  return below + binary(Or, less(0.5, fraction), binary(And, isOdd, less(fraction, 0.5).apply(Not))).cast(x.type());
}

/// The bits of an integer, the lowest first. Each step takes the remainder off, so it is exact.
std::vector<Term> bitsOf(const Term& x) {
  std::vector<Term> bits;
  Term rest = x.cast(ElementType::Int64);
  for (int i = 0; i < bitWidth(x.type()); ++i) {
    bits.push_back(binary(Mod, rest, 2));
    rest = (rest - bits.back()) / 2;
  }
  return bits;
}

Results bitByBit(Formula& f) {
  if (!isInteger(f[0].type()) || f[1].type() != f[0].type()) return {};
  const std::vector<Term> left = bitsOf(f[0]), right = bitsOf(f[1]);
  const size_t top = left.size() - 1;
  const Term sign = left[top] * right[top];
  // The top bit counts as negative, which the last Cast wraps for an unsigned type.
  Term both = -sign;
  for (size_t i = top; i-- > 0;) both = both * 2 + left[i] * right[i];
  const Term a = f[0].cast(ElementType::Int64), b = f[1].cast(ElementType::Int64);
  return (f.node().is(BitwiseAnd)  ? both
          : f.node().is(BitwiseOr) ? a - both + b
                                   : (a - both) + (b - both))
      .cast(f[0].type());
}

Results shiftByProduct(Formula& f) {
  const int bits = bitWidth(f[0].type());
  if (bits > 32 || isSigned(f[0].type())) return {};
  Ints powers(bits + 1);
  for (int i = 0; i <= bits; ++i) powers[i] = int64_t{1} << i;
  const Term x = f[0].cast(ElementType::Int64),
             factor = f.ints(powers).gather(0, binary(Min, f[1].cast(ElementType::Int64), bits));
  return (f.params<BinaryParams>().shiftLeft ? x * factor : x / factor).cast(f[0].type());
}

}  // namespace

void addArithmetic(Decompositions& table) {
  table.add({Add, Sub, Mul, Div, Pow, And, Or, Xor, Equal, Less, Greater}, withNumpyBroadcast);
  table.add({Sum, Mean, Min, Max}, inPairs);
  table.add({Min, Max}, extremeAsClip);
  table.add({Min, Max}, extremeByChoice);
  table.add({Max}, [](Formula& f) -> Results {
    const auto bound = f.node().inputCount() == 2 ? scalarOperation(f.node()) : std::nullopt;
    return bound && bound->number == 0 ? Term(f, *bound->operand).apply(Relu) : Results();
  });
  table.add({Neg}, [](Formula& f) -> Results { return f[0] * -1; });
  table.add({Neg}, [](Formula& f) -> Results { return f(Sub, {f[0].like(0), f[0]}); });
  table.add({Sub}, [](Formula& f) -> Results { return isSigned(f[0].type()) ? f[0] + -f[1] : Results(); });
  table.add({Add}, [](Formula& f) -> Results { return isSigned(f[0].type()) ? f[0] - -f[1] : Results(); });
  table.add({Abs}, [](Formula& f) -> Results { return isSigned(f[0].type()) ? binary(Max, f[0], -f[0]) : Results(); });
  table.add({Abs}, [](Formula& f) -> Results {
    return isSigned(f[0].type()) ? f[0].apply(Relu) + (-f[0]).apply(Relu) : f[0];
  });
  table.add({Reciprocal}, [](Formula& f) -> Results { return 1 / f[0]; });
  table.add({Div}, [](Formula& f) -> Results { return isWhole(f[0]) ? Results() : f[0] * f[1].apply(Reciprocal); });
  table.add({Sqrt}, [](Formula& f) -> Results { return binary(Pow, f[0], 0.5); });
  table.add({Pow}, powerByProducts);
  table.add({Pow}, powerOfOneType);
  table.add({Pow}, wholePower);
  table.add({Mod}, remainder);
  table.add({Ceil}, [](Formula& f) -> Results { return -(-f[0]).apply(Floor); });
  table.add({Floor}, [](Formula& f) -> Results { return -(-f[0]).apply(Ceil); });
  table.add({Round}, roundToEven);
  table.add({Sign},
            [](Formula& f) -> Results { return less(0, f[0]).cast(f[0].type()) - less(f[0], 0).cast(f[0].type()); });
  table.add({Tan}, [](Formula& f) -> Results { return f[0].apply(Sin) / f[0].apply(Cos); });
  // The ratio makes up for what 1 + x has rounded away.
  table.add({Log1p}, [](Formula& f) -> Results {
    const Term sum = f[0] + 1, kept = sum - 1, plain = sum.apply(Log);
    return where(less(kept.apply(Abs), 0.5), where(less(0, kept.apply(Abs)), plain * f[0] / kept, f[0]), plain);
  });
  table.add({Expm1}, [](Formula& f) -> Results {
    const Term half = (f[0] * 0.5).apply(Tanh);
    return where(less(f[0].apply(Abs), 0.5), half * 2 / (1 - half), f[0].apply(Exp) - 1);
  });
  table.add({Sinh}, [](Formula& f) -> Results { return (f[0].apply(Expm1) - (-f[0]).apply(Expm1)) * 0.5; });
  table.add({Cosh}, [](Formula& f) -> Results { return (f[0].apply(Exp) + (-f[0]).apply(Exp)) * 0.5; });
  table.add({Atanh}, [](Formula& f) -> Results { return (f[0].apply(Log1p) - (-f[0]).apply(Log1p)) * 0.5; });
  table.add({BitShift}, shiftByProduct);
  table.add({BitwiseNot}, [](Formula& f) -> Results { return (-1 - f[0].cast(ElementType::Int64)).cast(f[0].type()); });
  table.add({BitwiseAnd, BitwiseOr, BitwiseXor}, bitByBit);
  table.add({CastLike}, [](Formula& f) -> Results { return f(Cast, {f[0]}, f.params<CastParams>()); });
}

}  // namespace onnxfold::lower
