#include "passes/simplify/algebra/ramp.h"

#include "core/sym/analysis.h"
#include "passes/match/reshaping.h"

namespace onnxfold::algebra {
namespace {

std::optional<Dim> onlyElement(const Value& value) {
  const auto& elements = value.facts().elements;
  return elements && elements->size() == 1 ? std::optional(elements->front()) : std::nullopt;
}

/// For a shape that differs only in axes of size 1.
std::optional<Ramp> reshaped(const Ramp& ramp, const Dims& shape) {
  Ramp result{shape, Dims(shape.size()), ramp.offset};
  size_t from = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (from < ramp.shape.size() && ramp.shape[from] == 1) ++from;
    if (from == ramp.shape.size() || !provablyEqual(ramp.shape[from], shape[axis])) return std::nullopt;
    result.strides[axis] = ramp.strides[from++];
  }
  for (; from < ramp.shape.size(); ++from) {
    if (ramp.shape[from] != 1) return std::nullopt;
  }
  return result;
}

/// Adds a multiple of a ramp that broadcasts to the sum's shape. False if an axis that it climbs may be repeated.
bool accumulate(Ramp& sum, const std::optional<Ramp>& term, const Dim& factor) {
  if (!term || term->shape.size() > sum.shape.size()) return false;
  const size_t skipped = sum.shape.size() - term->shape.size();
  for (size_t axis = 0; axis < term->shape.size(); ++axis) {
    if (term->strides[axis] != 0 && !provablyEqual(term->shape[axis], sum.shape[skipped + axis])) return false;
    sum.strides[skipped + axis] = sum.strides[skipped + axis] + term->strides[axis] * factor;
  }
  sum.offset = sum.offset + term->offset * factor;
  return true;
}

std::optional<Ramp> trace(const Value& value, int depth) {
  if (value.type() != ElementType::Int64 || !value.shape()) return std::nullopt;
  Ramp ramp{*value.shape(), Dims(value.shape()->size()), onlyElement(value).value_or(0)};
  if (onlyElement(value)) return ramp;
  const Node* node = value.producer();
  if (node == nullptr || depth == 0 || node->opset() < firstOpset(Op::Range) || !node->hasInput(0)) return std::nullopt;
  const auto input = [&](size_t index) { return trace(node->input(index), depth - 1); };
  bool known = false;
  if (node->is(Op::Range)) {
    const auto start = onlyElement(node->input(0)), delta = onlyElement(node->input(2));
    if (start && delta) return Ramp{ramp.shape, {*delta}, *start};
  } else if (shapes::isReshaping(node)) {
    if (const auto before = input(0)) return reshaped(*before, ramp.shape);
  } else if (node->is(Op::Expand)) {
    known = accumulate(ramp, input(0), 1);
  } else if (node->is(Op::Add) || node->is(Op::Sub)) {
    known = accumulate(ramp, input(0), 1) && accumulate(ramp, input(1), node->is(Op::Add) ? 1 : -1);
  } else if (node->is(Op::Mul)) {
    const size_t side = onlyElement(node->input(1)) ? 1 : 0;
    known = onlyElement(node->input(side)) && accumulate(ramp, input(1 - side), *onlyElement(node->input(side)));
  }
  return known ? std::optional(ramp) : std::nullopt;
}

}  // namespace

std::optional<Ramp> Ramp::of(const Value& value) {
  constexpr int kLongestExpression = 8;
  return trace(value, kLongestExpression);
}

bool Ramp::counts() const {
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride = stride * shape[axis]) {
    if (shape[axis] != 1 && !provablyEqual(strides[axis], stride)) return false;
  }
  return offset == 0;
}

}  // namespace onnxfold::algebra
