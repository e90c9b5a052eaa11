// Nodes whose output is their input, as shapes and parameters show.
#include <algorithm>
#include <cmath>

#include "core/sym/analysis.h"
#include "passes/match/pieces.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace shapes {
namespace {

bool keepsShape(const Node& node) { return sameShape(node.input(0).facts(), node.output().facts()); }

Outcome bypassIf(bool idle, const Node& node, Patch& patch) {
  return idle ? patch.replace(node, node.input(0)) : noMatch();
}

Outcome dropIfSameShape(const Node& node, Patch& patch) { return bypassIf(keepsShape(node), node, patch); }

Outcome dropSingleInput(const Node& node, Patch& patch) { return bypassIf(node.inputCount() == 1, node, patch); }

Outcome dropSingleOutput(const Node& split, Patch& patch) { return bypassIf(split.outputCount() == 1, split, patch); }

/// Converters write a billion for "to the end". No tensor has room for an axis that long beside large other ones.
bool endsBeyondAnyTensor(const SliceParams::Axis& axis, const Value& data) {
  constexpr double kImpossibleCount = 0x1p40;
  if (axis.start != 0 || axis.step != 1 || !axis.end.isConstant() || !data.shape()) return false;
  auto count = static_cast<double>(axis.end.value());
  for (int64_t other = 0; other < *data.rank(); ++other) {
    if (other != axis.axis) count *= boundsOf((*data.shape())[other]).low;
  }
  return count >= kImpossibleCount;
}

Outcome dropFullSlice(const Node& slice, Patch& patch) {
  const auto params = tryRead<SliceParams>(slice);
  if (!params) return noMatch();
  const auto takesAll = [&](const SliceParams::Axis& axis) {
    if (endsBeyondAnyTensor(axis, slice.input(0))) return true;
    const Dim size = slice.input(0).facts().dim(axis.axis).value_or(Dim::fresh());
    return (axis.step > 0 || (size == 1 && isPlainSlice(*params))) && provablyEqual(axis.resolve(size).count, size);
  };
  return bypassIf(std::all_of(params->axes.begin(), params->axes.end(), takesAll), slice, patch);
}

Outcome dropFullGather(const Node& gather, Patch& patch) {
  const auto piece = keepsShape(gather) ? Piece::of(gather.output()) : std::nullopt;
  return bypassIf(piece.has_value(), gather, patch);
}

Outcome dropSameCast(const Node& cast, Patch& patch) {
  const ElementType type = cast.output().type();
  // A saturating cast turns a float8 infinity into a number.
  return bypassIf(type != ElementType::Undefined && type != ElementType::Float8E5M2 && type == cast.input(0).type(),
                  cast, patch);
}

Outcome dropUnitResize(const Node& resize, Patch& patch) {
  using Coordinates = ResizeParams::Coordinates;
  const auto params = keepsShape(resize) ? tryRead<ResizeParams>(resize) : std::nullopt;
  if (!params) return noMatch();
  if (params->coordinates == Coordinates::TfCropAndResize ||
      params->coordinates == Coordinates::TfHalfPixelForNearest) {
    return miss(resize, "its coordinates shift or crop the image");
  }
  const bool unit = std::all_of(params->scales.begin(), params->scales.end(), [](float scale) { return scale == 1; });
  return unit ? patch.replace(resize, resize.input(0)) : miss(resize, "it keeps the size, but a scale is not 1");
}

Outcome dropUnitPool(const Node& pool, Patch& patch) {
  const Window window = read<PoolParams>(pool).window;
  const Ints ones(window.rank(), 1);
  return bypassIf(window.kernel == ones && window.strides == ones && !window.hasPads() && !pool.usesOutput(1), pool,
                  patch);
}

/// Over one element it is 1, unless that element is infinite or NaN.
Outcome foldUnitSoftmax(const Node& softmax, Patch& patch) {
  const auto params = tryRead<SoftmaxParams>(softmax);
  const Value& input = softmax.input(0);
  if (!params || params->coversTrailingAxes || (*input.shape())[params->axis] != 1) return noMatch();
  const Range& range = input.facts().range;
  if (range.mayBeNaN || !std::isfinite(range.low) || !std::isfinite(range.high)) {
    return miss(softmax, "its axis has one element, but that may be infinite or NaN");
  }
  const auto shape = input.facts().staticShape();
  if (!shape) return miss(softmax, "its axis has one element, but a constant of a dynamic shape takes more nodes");
  const Tensor value = Tensor::scalar(input.type(), softmax.is(Op::Softmax) ? 1 : 0);
  return patch.replace(softmax, patch.add(Op::ConstantOfShape, {&patch.list(*shape)}, ConstantOfShapeParams{value}));
}

}  // namespace
}  // namespace shapes

Pass removeNoOpsPass() {
  using enum Op;
  return {.name = "remove-no-ops",
          .description = "Removes Reshapes, Slices, Casts, Resizes, reductions and the like that change nothing.",
          .rules = {{"same-shape",
                     {Reshape, Flatten, Squeeze, Unsqueeze, Expand, Tile, DepthToSpace, SpaceToDepth},
                     shapes::dropIfSameShape},
                    {"idle-reduction",
                     {ReduceSum, ReduceMean, ReduceMax, ReduceMin, ReduceProd, GlobalAveragePool, GlobalMaxPool},
                     shapes::dropIfSameShape},
                    {"single-input", {Concat, Sum, Mean, Min, Max}, shapes::dropSingleInput},
                    {"single-output", {Split}, shapes::dropSingleOutput},
                    {"full-slice", {Slice}, shapes::dropFullSlice},
                    {"full-gather", {Gather}, shapes::dropFullGather},
                    {"same-type", {Cast, CastLike}, shapes::dropSameCast},
                    {"unit-resize", {Resize, Upsample}, shapes::dropUnitResize},
                    {"unit-pool", {MaxPool, AveragePool}, shapes::dropUnitPool},
                    {"unit-softmax", {Softmax, LogSoftmax}, shapes::foldUnitSoftmax}}};
}

}  // namespace onnxfold
