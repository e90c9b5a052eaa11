// Convolutions and pools.
#include "core/base/checked.h"
#include "core/ops/families.h"
#include "core/ops/nn_params.h"
#include "core/ops/ranges.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

size_t weightInput(const OpView& view) { return opInfo(view.op()).inputs.weight; }

/// Replaces the spatial sizes, which start at axis `first`, by the window's output sizes.
void slide(const Window& window, Dims& shape, size_t first, int64_t leastSize) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    Dim& size = shape[first + axis];
    const Dim result = window.outputSize(axis, size);
    if (size.isConstant()) {
      require(result.isConstant(), "pads makes a size overflow 64 bits");
      require(result.value() >= (size == 0 ? 0 : leastSize), "kernel_shape ", window.kernel, " with dilations ",
              window.dilations, " is larger than the padded input, whose size is ", size.value());
    }
    // Runtimes disagree on a pool that overhangs its padded input: some give it no window, and some one.
    size = result == 0 && size != 0 ? Dim::fresh() : result;
  }
}

void checkChannels(const OpView& view, const Dim& given, const Dim& taken, const Dim& grouped, int64_t group) {
  if (provablyDifferent(given, taken)) {
    badInput("the input has ", given.toString(), " channels, but the weight ", describe(view.input(weightInput(view))),
             " with group ", group, " takes ", taken.toString());
  }
  require(!grouped.isConstant() || grouped.value() % group == 0, "group is ", group, ", which does not divide ",
          grouped.value(), " channels");
}

Dim withBias(const OpView& view, size_t bias, const Dim& channels) {
  if (!view.has(bias)) return channels;
  return unify(channels, shapeOfRank(view, bias, 1)[0], "the output channels and the bias's size");
}

/// Where the kernel's size is decided at run time, the batch and the channels are still known.
std::optional<Dims> unknownSpatialShape(const OpView& view, const std::optional<Dim>& channels) {
  const Facts& input = view.input(0);
  if (!input.shape) return std::nullopt;
  requireMinimumRank(view, 0, 3);
  Dims shape = freshDims(*input.rank());
  shape[0] = input.shape->front();
  if (channels) shape[1] = *channels;
  return shape;
}

std::optional<Dims> convShape(const OpView& view) {
  const auto params = tryRead<ConvParams>(view);
  if (!params) return unknownSpatialShape(view, view.input(weightInput(view)).dim(0));
  const int64_t rank = std::ssize(params->window.kernel) + 2;
  Dims shape = shapeOfRank(view, 0, rank);
  const Dims weight = shapeOfRank(view, weightInput(view), rank);
  checkChannels(view, shape[1], weight[1] * params->group, weight[0], params->group);
  shape[1] = view.op() == Op::ConvInteger ? weight[0] : withBias(view, opInfo(view.op()).inputs.bias, weight[0]);
  slide(params->window, shape, 2, 1);
  return shape;
}

Dim transposedSize(const ConvTransposeParams& params, size_t axis, const Dim& size) {
  const Window& window = params.window;
  if (!params.outputShape.empty()) return params.outputShape[axis];
  if (window.autoPad == AutoPad::SameUpper || window.autoPad == AutoPad::SameLower) {
    // Windows that do not reach size * stride are not padded up to it, in ONNX's inference and in ONNX Runtime.
    const int64_t shortfall = window.strides[axis] - window.extent(axis) - params.outputPadding[axis];
    return size * window.strides[axis] - std::max<int64_t>(shortfall, 0);
  }
  const int64_t cropped = window.padsBegin[axis] + window.padsEnd[axis];
  const Dim result = (size - 1) * window.strides[axis] + (window.extent(axis) + params.outputPadding[axis] - cropped);
  require(!provablyAtMost(result, -1), "pads crops more than the output has");
  require(result.isConstant() || !size.isConstant(), "strides makes a size overflow 64 bits");
  return result;
}

void inferConvTranspose(const OpView& view, std::span<Facts> outputs) {
  requireSameType(view, 0, 1);
  const auto params = tryRead<ConvTransposeParams>(view);
  if (!params) {
    setOutput(outputs, 0, view.input(0).type, unknownSpatialShape(view, std::nullopt));
    return;
  }
  const int64_t rank = std::ssize(params->window.kernel) + 2;
  Dims shape = shapeOfRank(view, 0, rank);
  const Dims weight = shapeOfRank(view, 1, rank);
  checkChannels(view, shape[1], weight[0], weight[0], params->group);
  shape[1] = withBias(view, 2, weight[1] * params->group);
  for (int64_t axis = 2; axis < rank; ++axis) shape[axis] = transposedSize(*params, axis - 2, shape[axis]);
  setOutput(outputs, 0, view.input(0).type, std::move(shape));
}

/// The weights behind one element of the side that the weight's first axis runs along.
double tapsPerElement(const OpView& view) {
  const Facts& weight = view.input(weightInput(view));
  const double count = countOf(weight);
  return count == 0 ? 0 : count / static_cast<double>(weight.dim(0)->value());
}

double convTransposeFlops(const OpView& view, std::span<const Facts> /*outputs*/) {
  return 2 * countOf(view.input(0)) * tapsPerElement(view);
}

Range poolRange(Op op, const Range& input) {
  if (op == Op::MaxPool || op == Op::GlobalMaxPool) return input;
  if (op == Op::LpPool || op == Op::GlobalLpPool) return {.low = 0};
  return op == Op::AveragePool || op == Op::GlobalAveragePool ? keepingSign(input) : Range{};
}

/// Such a window has no defined maximum. Only dilation, or pads as wide as the kernel, can bring it about.
bool mayLieInPadding(const Window& window) {
  const bool padded = window.hasPads() || window.autoPad == AutoPad::SameUpper || window.autoPad == AutoPad::SameLower;
  for (size_t axis = 0; axis < window.rank() && padded; ++axis) {
    if (window.dilations[axis] > 1 || std::max(window.padsBegin[axis], window.padsEnd[axis]) >= window.kernel[axis])
      return true;
  }
  return false;
}

}  // namespace

void inferConv(const OpView& view, std::span<Facts> outputs) {
  ElementType type = ElementType::Int32;
  if (view.op() == Op::QLinearConv) {
    checkZeroPoints(view);
    requireType(view, 8, ElementType::Int32);
    type = view.input(7).type;
  } else if (view.op() == Op::ConvInteger) {
    checkZeroPoints(view);
  } else {
    for (const size_t input : {1, 2, 3}) requireSameType(view, 0, input);
    requireSameType(view, 1, 2);
    type = view.input(view.input(0).type == ElementType::Undefined ? 1 : 0).type;
  }
  setOutput(outputs, 0, type, convShape(view));
}

double convFlops(const OpView& view, std::span<const Facts> outputs) {
  return 2 * countOf(outputs[0]) * tapsPerElement(view);
}

void inferPool(const OpView& view, std::span<Facts> outputs) {
  const auto params = read<PoolParams>(view);
  Dims shape = shapeOfRank(view, 0, std::ssize(params.window.kernel) + 2);
  slide(params.window, shape, params.channelsLast ? 1 : 2, 0);
  if (view.op() == Op::MaxPool) setOutput(outputs, 1, ElementType::Int64, shape);
  setOutput(outputs, 0, view.input(0).type, std::move(shape));
  if (!mayLieInPadding(params.window)) outputs[0].range = poolRange(view.op(), view.input(0).range);
}

void inferGlobalPool(const OpView& view, std::span<Facts> outputs) {
  const int64_t first = read<PoolParams>(view).channelsLast ? 1 : 2;
  requireMinimumRank(view, 0, 2);
  likeFirstInput(view, outputs);
  outputs[0].range = poolRange(view.op(), view.input(0).range);
  for (int64_t axis = 0; axis + 2 < outputs[0].rank().value_or(0); ++axis) (*outputs[0].shape)[first + axis] = 1;
}

double poolFlops(const OpView& view, std::span<const Facts> outputs) {
  return countOf(outputs[0]) * static_cast<double>(elementCount(read<PoolParams>(view).window.kernel));
}

void addWindowOps(OpTable& table) {
  using enum Op;
  using enum Feature;
  constexpr uint32_t kLayer = kDotProduct | kFloat16Safe | kNarrowsRange;
  table.add(Conv, {inferConv, kConvolution | kLayer, convFlops}).integerForm = QLinearConv;
  table.add(ConvInteger, {inferConv, kConvolution, convFlops}).inputs = {.zeroPoint = 2};
  table.add(QLinearConv, {inferConv, kConvolution | kRequantizes, convFlops}).inputs = {
      .weight = 3, .bias = 8, .zeroPoint = 2};
  table.add(ConvTranspose, {inferConvTranspose, kLayer, convTransposeFlops});
  table.add(MaxPool, {inferPool, kPool | kSeveralOutputs | kExact | kPlainArithmetic | kFloat16Safe, poolFlops})
      .history = {{10, CeilMode}, {10, Dilations}, {12, AllTypes}, {22, CeilModeDropsPadding}};
  table.add(AveragePool, {inferPool, kPool | kPlainArithmetic | kFloat16Safe, poolFlops}).history = {
      {7, CountIncludePad}, {10, CeilMode}, {19, Dilations}, {22, CeilModeDropsPadding}};
  table.add(LpPool, {inferPool, kPool, poolFlops}).history = {{18, CeilMode}, {18, Dilations}};
  table.add(GlobalMaxPool, {inferGlobalPool, kGlobalPool | kExact | kFloat16Safe, flopsPerInput});
  table.add(GlobalAveragePool, {inferGlobalPool, kGlobalPool | kFloat16Safe, flopsPerInput}).integerForm =
      QLinearGlobalAveragePool;
  table.add(GlobalLpPool, {inferGlobalPool, kGlobalPool, flopsPerInput});
}

}  // namespace onnxfold
