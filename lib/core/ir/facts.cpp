#include "core/ir/facts.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

/// Constants up to this size are read for their range.
constexpr int64_t kMaxScanned = 64;

bool isReal(ElementType type) { return isInteger(type) || isFloating(type) || type == ElementType::Bool; }

Range rangeOf(const std::vector<double>& values, ElementType type) {
  const Range anything;
  Range range{anything.high, anything.low, false};
  for (const double value : values) {
    range.mayBeNaN |= std::isnan(value);
    range.low = std::fmin(range.low, value);
    range.high = std::fmax(range.high, value);
  }
  if (range.low > range.high) return {anything.low, anything.high, range.mayBeNaN};
  if (isInteger(type)) {
    // A double may have rounded a 64-bit integer inwards.
    if (std::abs(range.low) >= 0x1p53) range.low = std::nextafter(range.low, anything.low);
    if (std::abs(range.high) >= 0x1p53) range.high = std::nextafter(range.high, anything.high);
  }
  return range;
}

std::optional<Dims> elementsOf(const Tensor& tensor, const std::vector<double>& values) {
  if (tensor.type() == ElementType::Int64) return toDims(tensor.toInts());
  const auto isWhole = [](double value) {
    return std::abs(value) < 0x1p53 && value == std::trunc(value) && (value != 0 || !std::signbit(value));
  };
  if (!std::all_of(values.begin(), values.end(), isWhole)) return std::nullopt;
  Dims elements;
  elements.reserve(values.size());
  for (const double value : values) elements.emplace_back(static_cast<int64_t>(value));
  return elements;
}

/// Numbers say more than expressions over the inputs, and those more than fresh symbols.
int precision(const Dim& dim) { return dim.isConstant() ? 2 : static_cast<int>(!dim.hasFreshSymbol()); }

bool refineDims(std::optional<Dims>& known, const std::optional<Dims>& more) {
  if (!more) return false;
  if (!known) {
    known = more;
    return true;
  }
  if (known->size() != more->size()) return false;
  bool gained = false;
  for (size_t i = 0; i < known->size(); ++i) {
    if (precision((*more)[i]) <= precision((*known)[i])) continue;
    (*known)[i] = (*more)[i];
    gained = true;
  }
  return gained;
}

/// Always keeps the tighter bounds, but only a step into a smaller class of ranges counts as a gain.
bool refineRange(Range& known, const Range& more) {
  const auto classOf = [](const Range& range) {
    return static_cast<int>(std::isfinite(range.low)) + static_cast<int>(std::isfinite(range.high)) +
           static_cast<int>(range.low >= 0) + static_cast<int>(range.high <= 0) + static_cast<int>(!range.mayBeNaN);
  };
  const Range both{std::max(known.low, more.low), std::min(known.high, more.high), known.mayBeNaN && more.mayBeNaN};
  if (both.low > both.high) return false;
  const bool gained = classOf(both) > classOf(known);
  known = both;
  return gained;
}

bool isSequence(ValueKind kind) { return kind == ValueKind::Sequence || kind == ValueKind::OptionalSequence; }

/// A value of which nothing is known counts as a tensor, but may be anything.
bool isBlank(const Facts& facts) { return facts.isTensor() && facts.type == ElementType::Undefined && !facts.shape; }

}  // namespace

Facts Facts::tensor(ElementType type, std::optional<Dims> shape) {
  Facts facts;
  facts.type = type;
  facts.shape = std::move(shape);
  return facts;
}

Facts Facts::of(const Tensor& constant) {
  if (!constant) return {};
  Facts facts = tensor(constant.type(), toDims(constant.shape()));
  facts.constant = constant;
  if (constant.size() > kMaxScanned || !isReal(constant.type())) return facts;
  const std::vector<double> values = constant.toDoubles();
  facts.range = rangeOf(values, constant.type());
  facts.elements = elementsOf(constant, values);
  return facts;
}

Facts Facts::of(const Datum& datum) {
  if (datum.isTensor()) return of(datum.tensor);
  if (datum.isMap()) return {.kind = ValueKind::Other, .type = datum.values().type()};
  Facts facts = tensor(datum.itemType);
  facts.kind = datum.isSequence() ? ValueKind::Sequence : ValueKind::OptionalTensor;
  return facts;
}

std::optional<int64_t> Facts::rank() const {
  return shape ? std::optional(static_cast<int64_t>(shape->size())) : std::nullopt;
}

std::optional<Shape> Facts::staticShape() const { return shape ? toNumbers(*shape) : std::nullopt; }

std::optional<Dim> Facts::dim(int64_t axis) const {
  const int64_t count = rank().value_or(0);
  if (axis < -count || axis >= count) return std::nullopt;
  return (*shape)[axis < 0 ? axis + count : axis];
}

std::optional<Ints> Facts::ints() const {
  if (elements) return toNumbers(*elements);
  if (constant && (isInteger(type) || type == ElementType::Bool)) return constant.toInts();
  return std::nullopt;
}

std::optional<double> Facts::scalar() const {
  if (!constant || constant.size() != 1 || !isReal(constant.type())) return std::nullopt;
  return constant.doubleAt(0);
}

std::string describe(const Facts& facts) {
  if (facts.kind == ValueKind::Other) return "other";
  std::string text = facts.type == ElementType::Undefined ? "?" : std::string(typeName(facts.type));
  if (facts.shape) text += toString(*facts.shape);
  if (isSequence(facts.kind)) text = cat("seq(", text, ')');
  const bool optional = facts.kind == ValueKind::OptionalTensor || facts.kind == ValueKind::OptionalSequence;
  return optional ? cat("optional(", text, ')') : text;
}

bool sameShape(const Facts& a, const Facts& b) { return a.shape && b.shape && provablyEqual(*a.shape, *b.shape); }

bool contradict(const Facts& a, const Facts& b) {
  if (isBlank(a) || isBlank(b) || a.kind == ValueKind::Other || b.kind == ValueKind::Other) return false;
  if (isSequence(a.kind) != isSequence(b.kind)) return true;
  if (a.type != b.type && a.type != ElementType::Undefined && b.type != ElementType::Undefined) return true;
  // An empty sequence fits any shape.
  if (!a.shape || !b.shape || !a.isTensor() || !b.isTensor()) return false;
  return !std::equal(a.shape->begin(), a.shape->end(), b.shape->begin(), b.shape->end(),
                     [](const Dim& x, const Dim& y) { return !provablyDifferent(x, y); });
}

bool refine(Facts& known, const Facts& more) {
  if (contradict(known, more)) return false;
  bool gained = false;
  if (isBlank(known) && !more.isTensor()) {
    known.kind = more.kind;
    gained = true;
  }
  if (known.type == ElementType::Undefined && more.type != ElementType::Undefined) {
    known.type = more.type;
    gained = true;
  }
  gained |= refineDims(known.shape, more.shape);
  gained |= refineDims(known.elements, more.elements);
  gained |= refineRange(known.range, more.range);
  return gained;
}

}  // namespace onnxfold
