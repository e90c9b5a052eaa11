#include "core/ops/elements.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/checked.h"
#include "core/ops/size_limits.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

using Element = std::optional<Dim>;

/// Larger bounds and denominators are not followed.
constexpr int64_t kLargestFloatFactor = int64_t{1} << 16;

Element truthValue(bool provablyTrue, bool provablyFalse) {
  return provablyTrue || provablyFalse ? Element(provablyTrue ? 1 : 0) : std::nullopt;
}

Element atMost(const Dim& a, const Dim& b) { return truthValue(provablyAtMost(a, b), provablyAtMost(b + 1, a)); }

Element negated(const Element& truth) { return truth ? Element(1 - *truth) : std::nullopt; }

Element truncatedQuotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const bool aPositive = provablyNonNegative(a), bPositive = provablyNonNegative(b);
  const bool aKnown = aPositive || provablyAtMost(a, 0), bKnown = bPositive || provablyAtMost(b, 0);
  if (!aKnown || !bKnown) return a.hasFreshSymbol() ? std::nullopt : exactDiv(a, b);
  return aPositive == bPositive ? floorDiv(a, b) : ceilDiv(a, b);
}

Element remainder(const Dim& a, const Dim& b, bool truncates) {
  if (b == 0) return std::nullopt;
  const Element quotient = truncates ? truncatedQuotient(a, b) : floorDiv(a, b);
  return quotient ? Element(a - *quotient * b) : std::nullopt;
}

Element power(const Dim& base, const Dim& exponent) {
  if (!exponent.isConstant() || exponent.value() < 0 || exponent.value() > 4) return std::nullopt;
  return product(Dims(exponent.value(), base));
}

Element castElement(const Dim& x, ElementType from, ElementType to) {
  if (to == ElementType::Bool) return truthValue(provablyDifferent(x, 0), x == 0);
  // Unlike a size, a number from the data may well be too large for the narrower type.
  return !x.hasFreshSymbol() || holdsAllValuesOf(to, from) ? Element(x) : std::nullopt;
}

Element fold(const Dims& operands, Dim (*combine)(const Dim&, const Dim&)) {
  return std::accumulate(operands.begin() + 1, operands.end(), operands[0], combine);
}

Element applyUnary(const OpView& view, const Dim& x, ElementType type) {
  switch (view.op()) {
    case Op::Cast:
    case Op::CastLike: return castElement(x, view.input(0).type, type);
    case Op::Ceil:
    case Op::Floor:
    case Op::Round: return x;
    case Op::Neg: return -x;
    case Op::Abs: return max(x, -x);
    case Op::Relu: return max(x, 0);
    case Op::Not: return 1 - x;
    default: return std::nullopt;
  }
}

Element applyBinary(const OpView& view, const Dim& a, const Dim& b, ElementType type) {
  switch (view.op()) {
    case Op::Sub: return a - b;
    case Op::And:
    case Op::Mul: return a * b;
    case Op::Or: return max(a, b);
    case Op::Div: return isInteger(type) ? truncatedQuotient(a, b) : b.isConstant() ? exactDiv(a, b) : std::nullopt;
    case Op::Mod: return isInteger(type) ? remainder(a, b, read<BinaryParams>(view).fmod) : std::nullopt;
    case Op::Pow: return power(a, b);
    case Op::Equal: return truthValue(provablyEqual(a, b), provablyDifferent(a, b));
    case Op::Xor: return truthValue(provablyDifferent(a, b), a == b);
    case Op::LessOrEqual: return atMost(a, b);
    case Op::GreaterOrEqual: return atMost(b, a);
    case Op::Less: return negated(atMost(b, a));
    case Op::Greater: return negated(atMost(a, b));
    default: return std::nullopt;
  }
}

Element applyClip(const OpView& view, const Dims& operands) {
  if (view.opset() >= 11) {
    const Dim raised = view.has(1) ? max(operands[0], operands[1]) : operands[0];
    return view.has(2) ? min(raised, operands[2]) : raised;
  }
  Dim result = operands[0];
  for (const bool lower : {true, false}) {
    const float bound = view.attributes().getFloat(lower ? "min" : "max", lower ? -INFINITY : INFINITY);
    if (lower ? bound < -0x1p60F : bound > 0x1p60F) continue;
    if (bound != std::trunc(bound) || std::abs(bound) > kLargestFloatFactor) return std::nullopt;
    result = lower ? max(result, static_cast<int64_t>(bound)) : min(result, static_cast<int64_t>(bound));
  }
  return result;
}

Element apply(const OpView& view, const Dims& operands, ElementType type) {
  switch (view.op()) {
    case Op::Add:
    case Op::Sum: return fold(operands, operator+);
    case Op::Min: return fold(operands, min);
    case Op::Max: return fold(operands, max);
    case Op::Clip: return applyClip(view, operands);
    case Op::Where:
      if (operands[0].isConstant()) return operands[operands[0] == 0 ? 2 : 1];
      return operands[1] == operands[2] ? Element(operands[1]) : std::nullopt;
    default:
      return operands.size() == 1 ? applyUnary(view, operands[0], type)
                                  : applyBinary(view, operands[0], operands[1], type);
  }
}

/// Whether arithmetic in the type gives what exact arithmetic does, the sign of a zero included.
bool isExactIn(ElementType type, const OpView& view, const Dims& operands, const Dim& result) {
  const Op op = view.op();
  if (result == 0) return !isFloating(type) || (op != Op::Neg && op != Op::Mul && op != Op::Div);
  if (result.isConstant()) return true;
  const Value& near = view.node().input(view.node().input(0).constant() && view.has(1) ? 1 : 0);
  if (isFloating(type)) return largestMagnitude(result, near) <= (type == ElementType::Double ? 0x1p53 : 0x1p24);
  // Sums and products of sizes count elements, which is taken to fit. A multiple may be anything.
  const bool isMultiple = op == Op::Pow || (op == Op::Mul && (operands[0].isConstant() || operands[1].isConstant()));
  return type != ElementType::Int32 || !isMultiple || largestMagnitude(result, near) < 0x1p31;
}

/// A float that need not be whole, such as a size divided by a stride.
struct Fraction {
  Dim numerator;
  int64_t denominator = 1;

  /// Otherwise the float is rounded, which only a final Floor, Ceil or Cast undoes.
  bool isExact() const { return (denominator & (denominator - 1)) == 0; }
};

std::optional<Fraction> fractionOf(double value) {
  for (int64_t denominator = 1; denominator <= 256 && std::abs(value) <= kLargestFloatFactor; denominator *= 2) {
    const double numerator = value * static_cast<double>(denominator);
    if (numerator == std::trunc(numerator)) return Fraction{static_cast<int64_t>(numerator), denominator};
  }
  return std::nullopt;
}

std::optional<Fraction> combineFractions(Op op, const Fraction& a, const Fraction& b) {
  if (op == Op::Add || op == Op::Sub) {
    if ((!a.isExact() && b.denominator != 1) || (!b.isExact() && a.denominator != 1)) return std::nullopt;
    const Dim right = b.numerator * (op == Op::Add ? a.denominator : -a.denominator);
    return Fraction{a.numerator * b.denominator + right, a.denominator * b.denominator};
  }
  if (!a.isExact() || !b.isExact()) return std::nullopt;
  if (op == Op::Mul) return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
  if (!b.numerator.isConstant() || b.numerator.value() <= 0 || b.numerator.value() > kLargestFloatFactor)
    return std::nullopt;
  return Fraction{a.numerator * b.denominator, a.denominator * b.numerator.value()};
}

/// Element `index` of a value whose count of elements is `count` or 1, traced back through float arithmetic.
std::optional<Fraction> traceFraction(const Value& value, int64_t index, int64_t count, int depth) {
  const auto shape = trackableShape(value.facts());
  const bool wide = value.type() == ElementType::Float || value.type() == ElementType::Double;
  if (!shape || !wide || (elementCount(*shape) != count && elementCount(*shape) != 1)) return std::nullopt;
  if (elementCount(*shape) == 1) index = 0;
  if (value.constant()) return fractionOf(value.constant()->doubleAt(index));
  if (value.facts().elements) return Fraction{(*value.facts().elements)[index]};
  const Node* node = value.producer();
  if (!node || depth == 0 || node->opset() < 7) return std::nullopt;
  const Op op = node->op();
  const bool passesOn = op == Op::Unsqueeze || op == Op::Squeeze || op == Op::Reshape || op == Op::Identity ||
                        (op == Op::Cast && node->input(0).type() == value.type());
  if (passesOn) return traceFraction(node->input(0), index, count, depth - 1);
  if (op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::Div) return std::nullopt;
  const auto a = traceFraction(node->input(0), index, count, depth - 1);
  const auto b = a ? traceFraction(node->input(1), index, count, depth - 1) : std::nullopt;
  const auto result = b ? combineFractions(op, *a, *b) : std::nullopt;
  if (!result || result->denominator > kLargestFloatFactor) return std::nullopt;
  // A few roundings of an inexact fraction must stay short of the next whole number.
  const double exactUpTo = value.type() == ElementType::Double ? 0x1p53 : 0x1p24;
  return largestMagnitude(result->numerator, value) <= exactUpTo / (result->isExact() ? 1 : 4) ? result : std::nullopt;
}

/// Floor, Ceil or a Cast to an integer makes a size whole again.
std::optional<Dims> roundedElements(const OpView& view, ElementType type, int64_t count) {
  const Op op = view.op();
  const Value& input = view.node().input(0);
  const bool rounds = op == Op::Floor || op == Op::Ceil || (op == Op::Cast && isInteger(type));
  if (!rounds || &view.input(0) != &input.facts()) return std::nullopt;
  Dims elements;
  for (int64_t i = 0; i < count; ++i) {
    const auto fraction = traceFraction(input, i, count, 4);
    // Numbers are left to the folding of constants, which rounds as the type does.
    if (!fraction || fraction->numerator.isConstant()) return std::nullopt;
    const Dim &top = fraction->numerator, bottom = fraction->denominator;
    const Element whole = op == Op::Floor  ? floorDiv(top, bottom)
                          : op == Op::Ceil ? ceilDiv(top, bottom)
                                           : truncatedQuotient(top, bottom);
    if (!whole) return std::nullopt;
    elements.push_back(*whole);
  }
  return elements;
}

}  // namespace

std::optional<Shape> trackableShape(const Facts& facts) {
  if (!facts.shape) return std::nullopt;
  int64_t count = 1;
  for (const Dim& dim : *facts.shape) {
    if (!dim.isConstant() || dim.value() < 0 || dim.value() > Facts::kMaxElements) return std::nullopt;
    count *= dim.value();
    if (count > Facts::kMaxElements) return std::nullopt;
  }
  return facts.staticShape();
}

void moveElements(const Facts& input, Facts& output, const std::function<void(Ints& index)>& source) {
  if (!input.elements) return;
  const auto from = trackableShape(input), to = trackableShape(output);
  if (!from || !to) return;
  Dims elements(elementCount(*to));
  Ints index;
  for (size_t i = 0; i < elements.size(); ++i) {
    index.resize(to->size());
    for (int64_t axis = std::ssize(*to) - 1, rest = static_cast<int64_t>(i); axis >= 0; rest /= (*to)[axis--]) {
      index[axis] = rest % (*to)[axis];
    }
    source(index);
    int64_t offset = 0;
    for (size_t axis = 0; axis < from->size(); ++axis) {
      if (index[axis] < 0 || index[axis] >= (*from)[axis]) return;
      offset = offset * (*from)[axis] + index[axis];
    }
    elements[i] = (*input.elements)[offset];
  }
  output.elements = std::move(elements);
}

void broadcastElements(const Facts& input, Facts& output) {
  if (!input.shape || input.rank() > output.rank()) return;
  moveElements(input, output, [&](Ints& index) {
    index.erase(index.begin(), index.end() - *input.rank());
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if ((*input.shape)[axis] == 1) index[axis] = 0;
    }
  });
}

void computeElements(const OpView& view, Facts& output) {
  if (!view.input(0).elements && !isFloating(view.input(0).type)) return;
  const auto shape = trackableShape(output);
  if (!shape) return;
  const int64_t count = elementCount(*shape);
  if (!view.input(0).elements) {
    output.elements = roundedElements(view, output.type, count);
    return;
  }
  std::vector<Dims> columns(view.op() == Op::CastLike ? 1 : view.inputCount(), Dims(count));
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!view.has(i)) continue;
    Facts spread = Facts::tensor(output.type, output.shape);
    broadcastElements(view.input(i), spread);
    if (!spread.elements) return;
    columns[i] = *std::move(spread.elements);
  }
  Dims elements(count), operands(columns.size());
  for (int64_t at = 0; at < count; ++at) {
    for (size_t i = 0; i < columns.size(); ++i) operands[i] = columns[i][at];
    const Element result = apply(view, operands, output.type);
    if (result ? !isExactIn(output.type, view, operands, *result) : isFloating(output.type)) return;
    elements[at] = result ? *result : output.type == ElementType::Bool ? Dim::fresh() : Dim::freshSigned();
  }
  output.elements = std::move(elements);
}

}  // namespace onnxfold
