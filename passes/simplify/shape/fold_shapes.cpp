// What inference has proved about sizes becomes constants.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/checked.h"
#include "core/ops/elements.h"
#include "core/ops/size_limits.h"
#include "core/sym/analysis.h"
#include "passes/match/reshaping.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace shapes {
namespace {

Tensor knownContents(const Facts& facts) {
  const bool single = facts.range.low == facts.range.high && !facts.range.mayBeNaN;
  const bool empty = facts.shape && std::find(facts.shape->begin(), facts.shape->end(), Dim(0)) != facts.shape->end();
  if ((!facts.elements && !single && !empty) || !facts.isTensor()) return {};
  const bool floating = isFloating(facts.type);
  const auto shape = empty ? facts.staticShape() : trackableShape(facts);
  if (!shape || (!floating && !isInteger(facts.type) && facts.type != ElementType::Bool)) return {};
  if (const auto numbers = empty ? Ints{} : facts.ints()) return Tensor::ofInts(facts.type, *shape, *numbers);
  // A range tells neither the two zeros nor the largest integers apart.
  const bool exact = floating ? facts.range.low != 0 : std::abs(facts.range.low) < 0x1p53;
  return single && exact ? Tensor::filled(facts.type, *shape, facts.range.low) : Tensor();
}

Outcome foldKnownValue(const Node& node, Patch& patch) {
  if (node.is(Op::Constant) || node.outputCount() > Facts::kMaxElements) return noMatch();
  bool found = false;
  for (size_t i = 0; i < node.outputCount(); ++i) {
    const Tensor contents = node.usesOutput(i) ? knownContents(node.output(i).facts()) : Tensor();
    if (contents) patch.rewire(node.output(i), patch.constant(contents));
    found = found || contents;
  }
  return found ? patch.done() : noMatch();
}

Outcome foldReshapeTarget(const Node& reshape, Patch& patch) {
  if (!reshape.hasInput(1) || reshape.constantInput(1) != nullptr || !reshape.output().shape()) return noMatch();
  const Value& data = reshape.input(0);
  const Dims& shape = *reshape.output().shape();
  if (const auto target = constantTarget(data.shape(), shape, nonZeroSize(reshape), patch.opset()))
    return patch.replace(reshape, *target, {&data});
  if (const Value* result = reshapeTo(patch, data, shape)) return patch.replace(reshape, *result);
  return miss(reshape, "its target needs sizes that neither a 0 nor a -1 can stand for");
}

/// A size that the input has already may as well be 1.
Outcome foldExpandTarget(const Node& expand, Patch& patch) {
  const Value& data = expand.input(0);
  const auto& sizes = expand.input(1).facts().elements;
  if (expand.constantInput(1) != nullptr || !sizes) return noMatch();
  Ints target;
  for (const Dim& size : *sizes) {
    const auto own = data.facts().dim(std::ssize(target) - std::ssize(*sizes));
    if (!size.isConstant() && (!own || !provablyEqual(broadcast(*own, size), *own))) return noMatch();
    target.push_back(size.constant().value_or(1));
  }
  return patch.replace(expand, patch.add(Op::Expand, {&data, &patch.list(target)}));
}

/// A computed bound that lies at the axis's end, or a fixed way before it.
std::optional<Dim> constantBound(const Dim& bound, const Dim& size) {
  if (bound.isConstant()) return bound;
  if (provablyAtMost(size, bound)) return std::numeric_limits<int64_t>::max();
  if (!provablyNonNegative(bound)) return std::nullopt;
  const Dim distance = bound - size;
  return distance.isConstant() ? std::optional(distance) : std::nullopt;
}

Outcome foldSliceBounds(const Node& slice, Patch& patch) {
  if (!slice.hasInput(2) || (slice.constantInput(1) != nullptr && slice.constantInput(2) != nullptr)) return noMatch();
  auto params = tryRead<SliceParams>(slice);
  if (!params || !slice.input(0).shape()) return noMatch();
  for (SliceParams::Axis& axis : params->axes) {
    const Dim& size = (*slice.input(0).shape())[axis.axis];
    const auto start = constantBound(axis.start, size), end = constantBound(axis.end, size);
    if (!start || !end || axis.step < 0) return noMatch();
    axis = {axis.axis, *start, *end, axis.step};
  }
  return patch.replace(slice, *params, {&slice.input(0)});
}

/// Computed sizes that are whole multiples of the input's are constant scales.
Outcome foldResizeSizes(const Node& resize, Patch& patch) {
  if (!resize.hasInput(3) || resize.constantInput(3) != nullptr) return noMatch();
  auto params = tryRead<ResizeParams>(resize);
  if (!params || !params->scales.empty() || !params->roi.empty() || toNumbers(params->sizes)) return noMatch();
  for (size_t axis = 0; axis < params->sizes.size(); ++axis) {
    const auto factor = exactDiv(params->sizes[axis], (*resize.input(0).shape())[axis]);
    if (!factor || !factor->isConstant() || factor->value() < 1 || factor->value() > 1024) return noMatch();
    if (*factor != 1 && !scalesExactly((*resize.input(0).shape())[axis], factor->value(), resize.input(0)))
      return miss(resize, "a scale is a float, which would round a large size");
    params->scales.push_back(static_cast<float>(factor->value()));
  }
  params->sizes.clear();
  return patch.replace(resize, *params, {&resize.input(0)});
}

/// It needs no known rank, unlike the sharing of sizes.
Outcome measureEarlier(const Node& measure, Patch& patch) {
  const Node* before = measure.input(0).producer();
  if (before == nullptr || (before->inputCount() != 1 && !before->is(Op::Clip)) || !hasTrait(*before, kElementwise))
    return noMatch();
  return patch.replace(measure, patch.addLike(measure, {&before->input(0)}));
}

}  // namespace
}  // namespace shapes

Pass foldShapesPass() {
  return {.name = "fold-shapes",
          .description = "Turns what is known of sizes into constants, while the model stays dynamic.",
          .rules = {{"known-value", {}, shapes::foldKnownValue},
                    {"reshape-target", {Op::Reshape}, shapes::foldReshapeTarget},
                    {"expand-target", {Op::Expand}, shapes::foldExpandTarget},
                    {"slice-bounds", {Op::Slice}, shapes::foldSliceBounds},
                    {"resize-sizes", {Op::Resize}, shapes::foldResizeSizes},
                    {"shape-of-elementwise", {Op::Shape, Op::Size}, shapes::measureEarlier}}};
}

}  // namespace onnxfold
