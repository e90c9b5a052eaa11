#include "core/ops/rule_support.h"

#include <algorithm>

#include "core/base/limits.h"
#include "core/sym/analysis.h"

namespace onnxfold {

void setOutput(std::span<Facts> outputs, size_t index, ElementType type, std::optional<Dims> shape) {
  if (index >= outputs.size()) return;
  outputs[index].type = type;
  outputs[index].shape = std::move(shape);
}

void likeFirstInput(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, view.input(0).type, view.input(0).shape);
}

Dims freshDims(int64_t rank) {
  if (rank > limits::kRank) unsupported("a rank of ", rank, " is above the limit of ", limits::kRank);
  Dims dims(std::max<int64_t>(rank, 0));
  for (Dim& dim : dims) dim = Dim::fresh();
  return dims;
}

Dims shapeOfRank(const OpView& view, size_t input, int64_t rank) {
  const Facts& facts = view.input(input);
  if (!facts.shape) return freshDims(rank);
  if (facts.rank() != rank) badInput("input ", input, " must have rank ", rank, ", but is ", describe(facts));
  return *facts.shape;
}

void requireMinimumRank(const OpView& view, size_t input, int64_t rank) {
  const Facts& facts = view.input(input);
  if (facts.rank().value_or(rank) >= rank) return;
  badInput("input ", input, " must have rank ", rank, " or more, but is ", describe(facts));
}

void requireOneElement(const OpView& view, size_t input) {
  if (!view.has(input) || !view.input(input).shape) return;
  for (const Dim& size : *view.input(input).shape) {
    if (provablyDifferent(size, 1))
      badInput("input ", input, " must have one element, but is ", describe(view.input(input)));
  }
}

void requireSameType(const OpView& view, size_t first, size_t second) {
  if (!view.has(first) || !view.has(second)) return;
  const ElementType a = view.input(first).type, b = view.input(second).type;
  if (a == b || a == ElementType::Undefined || b == ElementType::Undefined) return;
  badInput("inputs ", first, " and ", second, " must have one type, but are ", typeName(a), " and ", typeName(b));
}

void requireType(const OpView& view, size_t input, ElementType type) {
  if (!view.has(input) || view.input(input).type == type || view.input(input).type == ElementType::Undefined) return;
  badInput("input ", input, " must be ", typeName(type), ", but is ", typeName(view.input(input).type));
}

Dim unify(const Dim& a, const Dim& b, std::string_view what) {
  if (a == b) return a;
  if (provablyDifferent(a, b)) badInput(what, " differ: ", a.toString(), " and ", b.toString());
  return b.isConstant() || (a.hasFreshSymbol() && !b.hasFreshSymbol()) ? b : a;
}

Dims broadcastShapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim &x = a[a.size() - back], &y = b[b.size() - back];
    if (x != y && provablyDifferent(x, 1) && provablyDifferent(y, 1) && provablyDifferent(x, y)) {
      badInput("the shapes ", toString(a), " and ", toString(b), " do not broadcast");
    }
    result[result.size() - back] = broadcast(x, y);
  }
  return result;
}

void requireBroadcastsTo(const Dims& from, const Dims& to, std::string_view what) {
  const auto mayFit = [](const Dim& x, const Dim& y) { return !provablyDifferent(x, 1) || !provablyDifferent(x, y); };
  if (from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), mayFit)) return;
  badInput(what, " has the shape ", toString(from), ", which does not broadcast to ", toString(to));
}

std::optional<Dims> knownElements(const Facts& facts) {
  if (facts.elements) return facts.elements;
  const auto numbers = facts.ints();
  return numbers ? std::optional(toDims(*numbers)) : std::nullopt;
}

std::optional<Dims> elementsOrFresh(const Facts& facts) {
  if (auto known = knownElements(facts)) return known;
  if (!facts.shape) return std::nullopt;
  const auto count = product(*facts.shape).constant();
  if (!count || *count < 0 || *count > Facts::kMaxElements) return std::nullopt;
  Dims elements(*count);
  for (Dim& element : elements) element = facts.range.low >= 0 ? Dim::fresh() : Dim::freshSigned();
  return elements;
}

std::optional<Dims> sizesInput(const OpView& view, size_t input) {
  const Facts& facts = view.input(input);
  auto sizes = elementsOrFresh(facts);
  if (!sizes) return std::nullopt;
  if (!facts.elements && !facts.constant) return freshDims(std::ssize(*sizes));
  for (const Dim& size : *sizes) {
    if (size.isConstant() && size.value() < 0) badInput("input ", input, " lists a negative size: ", toString(*sizes));
  }
  return sizes;
}

int64_t checkedAxis(int64_t axis, int64_t rank, std::string_view attribute) {
  require(axis >= -rank && axis < rank, attribute, " is ", axis, ", which a tensor of rank ", rank, " does not have");
  return axis < 0 ? axis + rank : axis;
}

Ints checkedAxes(Ints axes, int64_t rank, std::string_view attribute) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    require(*axis >= -rank && *axis < rank, attribute, " lists ", *axis, ", which a tensor of rank ", rank,
            " does not have");
    if (*axis < 0) *axis += rank;
    require(std::find(axes.begin(), axis, *axis) == axis, attribute, " lists axis ", *axis, " twice");
  }
  return axes;
}

}  // namespace onnxfold
