// Operators that copy elements to places which depend only on shapes and parameters.
#include <algorithm>
#include <cmath>

#include "core/base/checked.h"
#include "core/ops/elements.h"
#include "core/ops/families.h"
#include "core/ops/ranges.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"
#include "core/ops/size_limits.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

/// The type and the rank of input 0, with sizes of which nothing is known.
void keepRank(const OpView& view, Facts& output) {
  const Facts& input = view.input(0);
  output.type = input.type;
  if (input.shape) output.shape = freshDims(*input.rank());
}

/// Throws where arithmetic on numbers overflowed, which left a fresh symbol.
Dim withoutOverflow(const Dim& result, std::initializer_list<Dim> operands, std::string_view what) {
  const bool numbers = std::all_of(operands.begin(), operands.end(), [](const Dim& dim) { return dim.isConstant(); });
  require(result.isConstant() || !numbers, what, " makes a size overflow 64 bits");
  return result;
}

void inferTranspose(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  outputs[0].type = input.type;
  const auto params = tryRead<TransposeParams>(view);
  if (!params) return;
  const Ints& perm = params->perm;
  Dims shape = shapeOfRank(view, 0, std::ssize(perm));
  for (size_t axis = 0; axis < perm.size() && input.shape; ++axis) shape[axis] = (*input.shape)[perm[axis]];
  outputs[0].shape = std::move(shape);
  moveElements(input, outputs[0], [&](Ints& index) {
    const Ints moved = index;
    for (size_t axis = 0; axis < perm.size(); ++axis) index[perm[axis]] = moved[axis];
  });
}

void concatenateElements(const OpView& view, Facts& output) {
  const auto shape = trackableShape(output);
  if (!shape) return;
  const int64_t outer = elementCount(std::span(*shape).first(read<AxisParams>(view).axis));
  std::vector<Dims> parts;
  for (size_t i = 0; i < view.inputCount(); ++i) {
    auto part = output.type == ElementType::Int64 ? elementsOrFresh(view.input(i)) : view.input(i).elements;
    if (!part) return;
    parts.push_back(*std::move(part));
  }
  output.elements.emplace();
  for (int64_t row = 0; row < outer; ++row) {
    for (const Dims& part : parts) {
      const int64_t length = std::ssize(part) / outer;
      output.elements->insert(output.elements->end(), part.begin() + row * length, part.begin() + (row + 1) * length);
    }
  }
}

void inferConcat(const OpView& view, std::span<Facts> outputs) {
  Facts& output = outputs[0];
  output.range = rangeOf(view.input(0));
  for (size_t i = 0; i < view.inputCount(); ++i) {
    requireSameType(view, 0, i);
    if (view.input(i).type != ElementType::Undefined) output.type = view.input(i).type;
    output.range = hull(output.range, rangeOf(view.input(i)));
  }
  output.shape = concatenatedShape(view, 0, 1);
  concatenateElements(view, output);
}

void inferSplit(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const auto params = tryRead<SplitParams>(view);
  Dim start = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    setOutput(outputs, i, input.type, input.shape);
    outputs[i].range = input.range;
    if (!input.shape) continue;
    const int64_t axis = checkedAxis(view.attributes().getInt("axis", 0), *input.rank());
    (*outputs[i].shape)[axis] = params ? params->sizes[i] : Dim::fresh();
    if (start.isConstant()) moveElements(input, outputs[i], [&](Ints& index) { index[axis] += start.value(); });
    start = start + (*outputs[i].shape)[axis];
  }
}

/// Bounds that are computed at run time still leave the other axes as they are.
void sliceWithUnknownBounds(const OpView& view, Facts& output) {
  const Facts& input = view.input(0);
  const auto axes = view.has(3) ? view.input(3).ints() : std::nullopt;
  if (!axes || !input.shape) {
    keepRank(view, output);
    return;
  }
  output = Facts::tensor(input.type, input.shape);
  for (const int64_t axis : checkedAxes(*axes, *input.rank())) (*output.shape)[axis] = Dim::fresh();
}

/// Going backwards to the largest integer takes nothing by the spec, and everything in ONNX Runtime.
bool dependsOnRuntime(const SliceParams& params) {
  return std::ranges::any_of(params.axes, [](const SliceParams::Axis& axis) {
    return axis.step < 0 && axis.end.constant() >= std::numeric_limits<int32_t>::max();
  });
}

void inferSlice(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const auto params = tryRead<SliceParams>(view);
  if (!params || !input.shape || dependsOnRuntime(*params)) {
    sliceWithUnknownBounds(view, outputs[0]);
    return;
  }
  likeFirstInput(view, outputs);
  std::vector<SliceSpan> spans;
  for (const SliceParams::Axis& axis : params->axes) {
    spans.push_back(axis.resolve((*input.shape)[axis.axis]));
    (*outputs[0].shape)[axis.axis] = spans.back().count;
  }
  if (!std::all_of(spans.begin(), spans.end(), [](const SliceSpan& span) { return span.start.isConstant(); })) return;
  moveElements(input, outputs[0], [&](Ints& index) {
    for (size_t i = 0; i < spans.size(); ++i) {
      int64_t& at = index[params->axes[i].axis];
      at = spans[i].start.value() + at * spans[i].step;
    }
  });
}

void inferExpand(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  outputs[0].type = input.type;
  const auto sizes = sizesInput(view, 1);
  if (!sizes || !input.shape) return;
  Dims target = *sizes;
  for (Dim& size : target) size = max(size, 0);
  outputs[0].shape = broadcastShapes(*input.shape, target);
  broadcastElements(input, outputs[0]);
}

void inferTile(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const auto repeats = view.opset() >= 6 ? sizesInput(view, 1) : std::nullopt;
  if (!repeats) {
    keepRank(view, outputs[0]);
    return;
  }
  const int64_t rank = input.rank().value_or(std::ssize(*repeats));
  require(std::ssize(*repeats) == rank, "repeats has ", repeats->size(), " entries, but needs ", rank);
  Dims shape = shapeOfRank(view, 0, rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    shape[axis] = withoutOverflow(shape[axis] * (*repeats)[axis], {shape[axis], (*repeats)[axis]}, "repeats");
  }
  setOutput(outputs, 0, input.type, std::move(shape));
  moveElements(input, outputs[0], [&](Ints& index) {
    for (int64_t axis = 0; axis < rank; ++axis) index[axis] %= (*input.shape)[axis].value();
  });
}

void inferPad(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  requireSameType(view, 0, 2);
  const auto params = tryRead<PadParams>(view);
  if (!params) {
    keepRank(view, outputs[0]);
    return;
  }
  Dims shape = shapeOfRank(view, 0, std::ssize(params->begin));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim &begin = params->begin[axis], &end = params->end[axis];
    shape[axis] = withoutOverflow(shape[axis] + begin + end, {shape[axis], begin, end}, "pads");
    require(!provablyAtMost(shape[axis], -1), "pads crops more than axis ", axis, " has");
  }
  setOutput(outputs, 0, input.type, std::move(shape));
  outputs[0].range = rangeOf(input);
  if (params->mode != PadMode::Constant) return;
  outputs[0].range = hull(outputs[0].range, rangeOf(params->value ? Facts::of(params->value) : view.input(2)));
}

void inferBlocks(const OpView& view, std::span<Facts> outputs) {
  const int64_t block = read<BlockParams>(view).blockSize;
  const Dims in = shapeOfRank(view, 0, 4);
  const auto divided = [&](const Dim& size, int64_t by) {
    require(!size.isConstant() || size.value() % by == 0, "blocksize is ", block, ", which does not fit a size of ",
            size.value());
    return floorDiv(size, by);
  };
  setOutput(outputs, 0, view.input(0).type,
            view.op() == Op::DepthToSpace
                ? Dims{in[0], divided(in[1], block * block), in[2] * block, in[3] * block}
                : Dims{in[0], in[1] * (block * block), divided(in[2], block), divided(in[3], block)});
}

/// ONNX Runtime and ONNX's inference multiply in float, so that 10 * 0.7 is 7.
Dim scaledSize(const Dim& size, float scale, const Value& image) {
  if (scale == 1) return size;
  if (size.isConstant()) {
    const float scaled = scale * static_cast<float>(size.value());
    require(scaled < 0x1p62F, "scales makes a size overflow 64 bits");
    return static_cast<int64_t>(scaled);
  }
  constexpr int64_t kDenominator = 256;
  const float numerator = scale * kDenominator;
  const bool exact = numerator == std::trunc(numerator) && numerator < 0x1p24F &&
                     scalesExactly(size, static_cast<int64_t>(numerator), image);
  return exact ? floorDiv(size * static_cast<int64_t>(numerator), kDenominator) : Dim::fresh();
}

void inferResize(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const auto params = tryRead<ResizeParams>(view);
  if (!params) {
    keepRank(view, outputs[0]);
    return;
  }
  Dims shape = params->sizes;
  for (size_t axis = shape.size(); axis < params->scales.size(); ++axis) {
    shape.push_back(scaledSize((*input.shape)[axis], params->scales[axis], view.node().input(0)));
  }
  setOutput(outputs, 0, input.type, std::move(shape));
  if (params->roi.empty() && params->mode == ResizeParams::Mode::Nearest) outputs[0].range = input.range;
}

void inferTrilu(const OpView& view, std::span<Facts> outputs) {
  requireMinimumRank(view, 0, 2);
  likeFirstInput(view, outputs);
  outputs[0].range = hull(view.input(0).range, {0, 0, false});
}

}  // namespace

std::optional<Dims> concatenatedShape(const OpView& view, size_t first, size_t stride) {
  const auto params = tryRead<AxisParams>(view);
  std::optional<Dims> shape;
  Dim total = 0;
  for (size_t i = first; i < view.inputCount() && params; i += stride) {
    const auto& next = view.input(i).shape;
    if (next && !shape) shape = next;
    if (next && next->size() != shape->size())
      badInput("its inputs' ranks differ: ", toString(*shape), " and ", toString(*next));
    const Dim length = next ? (*next)[params->axis] : Dim::fresh();
    total = withoutOverflow(total + length, {total, length}, "it");
    for (int64_t axis = 0; next && axis < std::ssize(*next); ++axis) {
      if (axis != params->axis)
        (*shape)[axis] = unify((*shape)[axis], (*next)[axis], "its inputs' sizes beside the axis");
    }
  }
  if (shape) (*shape)[params->axis] = total;
  return shape;
}

void addMovingOps(OpTable& table) {
  using enum Op;
  using enum Feature;
  constexpr uint32_t kMove = kMovesData | kFloat16Safe, kMerge = kExact | kPlainArithmetic | kFloat16Safe;
  table.add(Transpose, {inferTranspose, kMove, noFlops});
  table.add(Concat, {inferConcat, kMerge, noFlops, concatAxes}).integerForm = QLinearConcat;
  table.add(Split, {inferSplit, kMove | kSeveralOutputs, noFlops, splitAxes, {{13, ComputedParams}}});
  table.add(Slice, {inferSlice, kMove, noFlops, sliceAxes, {{10, ComputedParams}}});
  table.add(Expand, {inferExpand, kMove, noFlops});
  table.add(Tile, {inferTile, kMove, noFlops, tileAxes, {{6, ComputedParams}}});
  table.add(Pad, {inferPad, kMerge, noFlops, padAxes, {{11, ComputedParams}, {19, WrapMode}}});
  table.add(DepthToSpace, {inferBlocks, kMove, noFlops}).history = {{11, CrdMode}};
  table.add(SpaceToDepth, {inferBlocks, kMove, noFlops}).history = {{28, CrdMode}};
  table.add(Resize, {inferResize, kFloat16Safe, nullptr, resizeAxes, {{11, CoordinateModes}, {18, Antialias}}});
  table.add(Upsample, {inferResize, kFloat16Safe});
  table.add(Trilu, {inferTrilu, kMerge, noFlops});
}

}  // namespace onnxfold
