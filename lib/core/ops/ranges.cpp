#include "core/ops/ranges.h"

#include <algorithm>
#include <cmath>

#include "core/ops/nn_params.h"
#include "core/tensor/convert.h"

namespace onnxfold {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Range kEitherTruth{0, 1, false};

bool isFinite(const Range& range) { return std::isfinite(range.low) && std::isfinite(range.high); }
bool holdsZero(const Range& range) { return range.low <= 0 && range.high >= 0; }

/// What exact results become in a type. Rounding keeps their order; an integer that wraps may be anything.
Range stored(Range exact, ElementType type) {
  if (std::isnan(exact.low) || std::isnan(exact.high)) return {};
  if (isInteger(type)) {
    const bool fits =
        exact.low >= std::max(lowestValue(type), -0x1p52) && exact.high <= std::min(highestValue(type), 0x1p52);
    return fits && !exact.mayBeNaN ? Range{std::trunc(exact.low), std::trunc(exact.high), false} : Range{};
  }
  if (!isFloating(type) || bitWidth(type) < 16) return {};
  return {roundTo(type, exact.low), roundTo(type, exact.high), exact.mayBeNaN};
}

/// The same for arithmetic, whose rounding a runtime may skip: in a fused multiply-add, or with float16 held as float.
Range computed(const Range& exact, ElementType type) {
  Range range = stored(exact, type);
  if (!isFloating(type)) return range;
  if (range.low > exact.low) range.low = exact.low;
  if (range.high < exact.high) range.high = exact.high;
  return range;
}

Range negative(const Range& x) { return {-x.high, -x.low, x.mayBeNaN}; }

Range sum(const Range& a, const Range& b) {
  const bool opposedInfinities =
      (a.low == -kInfinity && b.high == kInfinity) || (a.high == kInfinity && b.low == -kInfinity);
  return {a.low + b.low, a.high + b.high, a.mayBeNaN || b.mayBeNaN || opposedInfinities};
}

Range product(const Range& a, const Range& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  const bool zeroTimesInfinity = (holdsZero(a) && !isFinite(b)) || (holdsZero(b) && !isFinite(a));
  return {low, high, a.mayBeNaN || b.mayBeNaN || zeroTimesInfinity};
}

Range quotient(const Range& a, const Range& b) {
  if (holdsZero(b)) return {};
  if (!isFinite(b)) return a.low >= 0 && b.low > 0 ? Range{0, kInfinity, true} : Range{};
  const auto [low, high] = std::minmax({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  return {low, high, a.mayBeNaN || b.mayBeNaN};
}

Range magnitude(const Range& x) {
  return {holdsZero(x) ? 0 : std::min(std::abs(x.low), std::abs(x.high)), std::max(-x.low, x.high), x.mayBeNaN};
}

Range greatest(const Range& a, const Range& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high), a.mayBeNaN || b.mayBeNaN};
}

Range least(const Range& a, const Range& b) { return negative(greatest(negative(a), negative(b))); }

Range truthOf(bool always, bool never) {
  return always ? Range{1, 1, false} : never ? Range{0, 0, false} : kEitherTruth;
}

Range isBelow(const Range& a, const Range& b, bool orEqual) {
  const bool ordered = !a.mayBeNaN && !b.mayBeNaN;
  return truthOf(ordered && (orEqual ? a.high <= b.low : a.high < b.low), orEqual ? a.low > b.high : a.low >= b.high);
}

Range clipRange(const OpView& view, const Range& x, ElementType type) {
  if (view.opset() < 11) {
    const auto bounds = read<ActivationParams>(view);
    if (std::isnan(bounds.alpha) || std::isnan(bounds.beta)) return {};
    return stored(least(greatest(x, {bounds.alpha, bounds.alpha, false}), {bounds.beta, bounds.beta, false}), type);
  }
  for (const size_t bound : {1, 2}) {
    if (view.has(bound) && rangeOf(view.input(bound)).mayBeNaN) return {};
  }
  const Range raised = view.has(1) ? greatest(x, rangeOf(view.input(1))) : x;
  return view.has(2) ? least(raised, rangeOf(view.input(2))) : raised;
}

Range castRange(const Facts& input, ElementType to) {
  const Range x = rangeOf(input);
  if (to == ElementType::Bool) return truthOf(!holdsZero(x), x == Range{0, 0, false});
  if (input.type == ElementType::Undefined || input.type == ElementType::String) return {};
  if (holdsAllValuesOf(to, input.type)) return x;
  // A cast of a large integer to a narrow float may round once or twice.
  return isInteger(input.type) && isFloating(to) && magnitude(x).high > 0x1p24 ? keepingSign(stored(x, to))
                                                                               : stored(x, to);
}

Range unaryRange(const OpView& view, ElementType type) {
  const Range x = rangeOf(view.input(0));
  const Range signs{x.low >= 0 ? 0.0 : -1.0, x.high <= 0 ? 0.0 : 1.0, x.mayBeNaN};
  switch (view.op()) {
    case Op::Cast:
    case Op::CastLike: return castRange(view.input(0), type);
    case Op::Clip: return clipRange(view, x, type);
    case Op::Relu: return greatest(x, {0, 0, false});
    case Op::Abs: return stored(magnitude(x), type);
    case Op::Neg: return stored(negative(x), type);
    case Op::Not: return {1 - x.high, 1 - x.low, false};
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return {std::floor(x.low), std::ceil(x.high), x.mayBeNaN};
    case Op::HardSigmoid: return {0, 1, x.mayBeNaN || !isFinite(x)};
    case Op::Sigmoid: return approximated({0, 1, x.mayBeNaN}, type);
    case Op::Sign: return signs;
    case Op::Tanh:
    case Op::Erf: return approximated(signs, type);
    case Op::Softsign: return approximated({signs.low, 1, x.mayBeNaN || !isFinite(x)}, type);
    case Op::Sin:
    case Op::Cos: return approximated({-1, 1, x.mayBeNaN || !isFinite(x)}, type);
    case Op::Exp:
    case Op::Softplus:
    case Op::Cosh: return {0, kInfinity, x.mayBeNaN};
    case Op::Sqrt: return {0, kInfinity, x.mayBeNaN || x.low < 0};
    case Op::LeakyRelu:
    case Op::Elu:
    case Op::Celu:
    case Op::Gelu:
    case Op::HardSwish:
    case Op::Mish:
    case Op::Swish: return x.low >= 0 ? Range{0, kInfinity, true} : Range{};
    default: return {};
  }
}

Range binaryRange(const OpView& view, ElementType type) {
  const Range a = rangeOf(view.input(0)), b = rangeOf(view.input(1));
  const bool square = view.node().inputIf(0) == view.node().inputIf(1);
  switch (view.op()) {
    case Op::Add: return computed(sum(a, b), type);
    case Op::Sub: return computed(sum(a, negative(b)), type);
    case Op::Mul: return computed(square ? product(magnitude(a), magnitude(a)) : product(a, b), type);
    // Some runtimes multiply by the reciprocal.
    case Op::Div: return approximated(stored(quotient(a, b), type), type);
    case Op::Pow: return isFloating(type) && b == Range{2, 2, false} ? Range{0, kInfinity, a.mayBeNaN} : Range{};
    case Op::And: return least(a, b);
    case Op::Or: return greatest(a, b);
    case Op::Less: return isBelow(a, b, false);
    case Op::LessOrEqual: return isBelow(a, b, true);
    case Op::Greater: return isBelow(b, a, false);
    case Op::GreaterOrEqual: return isBelow(b, a, true);
    case Op::Equal: return least(isBelow(a, b, true), isBelow(b, a, true));
    default: return {};
  }
}

/// Runtimes differ on whether Min and Max pass a NaN on or take the other operand.
Range extremeRange(const OpView& view) {
  Range result = rangeOf(view.input(0));
  for (size_t i = 1; i < view.inputCount(); ++i) {
    const Range next = rangeOf(view.input(i));
    const Range strict = view.op() == Op::Max ? greatest(result, next) : least(result, next);
    const Range lenient = result.mayBeNaN ? hull(strict, next) : strict;
    result = next.mayBeNaN ? hull(lenient, result) : lenient;
  }
  return result;
}

}  // namespace

Range hull(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.mayBeNaN || b.mayBeNaN};
}

Range rangeOf(const Facts& facts) {
  const bool truth = facts.type == ElementType::Bool;
  if (!truth && !isInteger(facts.type)) return facts.range;
  const double low = truth ? 0 : lowestValue(facts.type), high = truth ? 1 : highestValue(facts.type);
  return {std::max(facts.range.low, low), std::min(facts.range.high, high), false};
}

Range approximated(const Range& range, ElementType type) {
  const double slack = isFloating(type) ? std::max(4 * epsilon(type), 0x1p-12) : 0;
  return {range.low * (range.low < 0 ? 1 + slack : 1 - slack), range.high * (range.high > 0 ? 1 + slack : 1 - slack),
          range.mayBeNaN};
}

Range keepingSign(const Range& range) {
  return {range.low >= 0 ? 0 : -kInfinity, range.high <= 0 ? 0 : kInfinity, true};
}

Range elementwiseRange(const OpView& view, ElementType type) {
  switch (view.op()) {
    case Op::Min:
    case Op::Max: return extremeRange(view);
    case Op::Where: return hull(rangeOf(view.input(1)), rangeOf(view.input(2)));
    case Op::Clip:
    case Op::CastLike: return unaryRange(view, type);
    default: return view.inputCount() == 1 ? unaryRange(view, type) : binaryRange(view, type);
  }
}

}  // namespace onnxfold
