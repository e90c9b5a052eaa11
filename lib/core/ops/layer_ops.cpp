// Layers that keep their input's shape: normalization, rotation and quantization.
#include "core/ops/families.h"
#include "core/ops/nn_params.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"

namespace onnxfold {
namespace {

/// Inputs 1 to `last` have one entry per channel or group.
void checkPerChannel(const OpView& view, size_t last, const std::optional<Dim>& count) {
  for (size_t input = 1; input <= last; ++input) {
    const Dims shape = shapeOfRank(view, input, 1);
    if (count && provablyDifferent(shape[0], *count)) {
      badInput("input ", input, " has ", shape[0].toString(), " entries, but needs ", count->toString());
    }
  }
}

void inferBatchNorm(const OpView& view, std::span<Facts> outputs) {
  if (read<BatchNormParams>(view).spatial) checkPerChannel(view, 4, view.input(0).dim(1));
  likeFirstInput(view, outputs);
  for (size_t i = 1; i < outputs.size(); ++i) setOutput(outputs, i, view.input(3).type, view.input(3).shape);
}

void inferChannelNorm(const OpView& view, std::span<Facts> outputs) {
  const auto params = read<NormParams>(view);
  requireMinimumRank(view, 0, 2);
  const auto channels = view.input(0).dim(1);
  if (channels && channels->isConstant()) {
    require(channels->value() % params.groups == 0, "num_groups is ", params.groups, ", which does not divide ",
            channels->value(), " channels");
  }
  checkPerChannel(view, 2, params.scalesPerGroup ? Dim(params.groups) : channels);
  likeFirstInput(view, outputs);
}

void inferLayerNorm(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const auto params = tryRead<NormParams>(view);
  setOutput(outputs, 0, view.input(view.op() == Op::RMSNormalization ? 1 : 0).type, input.shape);
  if (!params || !input.shape) return;
  for (const size_t i : {1, 2}) {
    if (view.has(i) && view.input(i).shape)
      requireBroadcastsTo(*view.input(i).shape, *input.shape, i == 1 ? "the scale" : "the bias");
  }
  Dims statistics(input.shape->begin(), input.shape->begin() + params->axis);
  statistics.resize(input.shape->size(), 1);
  setOutput(outputs, 1, params->stashType, statistics);
  setOutput(outputs, 2, params->stashType, statistics);
}

void inferLrn(const OpView& view, std::span<Facts> outputs) {
  const int64_t size = view.attributes().getInt("size");
  require(size >= 1, "size is ", size, ", but must be at least 1");
  requireMinimumRank(view, 0, 2);
  likeFirstInput(view, outputs);
}

void inferLpNorm(const OpView& view, std::span<Facts> outputs) {
  if (view.input(0).shape) checkedAxis(view.attributes().getInt("axis", -1), *view.input(0).rank());
  likeFirstInput(view, outputs);
}

void inferRotary(const OpView& view, std::span<Facts> outputs) {
  const auto params = read<RotaryParams>(view);
  const int64_t rank = view.input(0).rank().value_or(4);
  require(rank == 4 || (rank == 3 && params.heads > 0), "the input must have rank 4, or rank 3 and num_heads");
  likeFirstInput(view, outputs);
}

/// The parameters, once the scale is known to fit the input.
std::optional<QuantizeParams> checkedQuantization(const OpView& view) {
  if (view.has(2) && view.input(1).shape && view.input(2).shape)
    unify(product(*view.input(1).shape), product(*view.input(2).shape), "the numbers of scales and zero points");
  const auto params = tryRead<QuantizeParams>(view);
  if (!params || !params->axis || !view.input(0).shape) return params;
  const Dim size = (*view.input(0).shape)[*params->axis];
  if (params->blockSize == 0) {
    const Dim count = shapeOfRank(view, 1, 1)[0];
    if (count.isConstant()) unify(count, size, "the number of scales and the size of the axis");
  } else {
    unify(shapeOfRank(view, 1, *view.input(0).rank())[*params->axis], ceilDiv(size, Dim(params->blockSize)),
          "the number of scales and that of the blocks of block_size");
  }
  return params;
}

ElementType statedOutputType(const OpView& view) {
  return elementTypeFrom(view.attributes().getInt("output_dtype", 0));
}

void inferDynamicQuantize(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, ElementType::UInt8, view.input(0).shape);
  setOutput(outputs, 1, ElementType::Float, Dims{});
  setOutput(outputs, 2, ElementType::UInt8, Dims{});
}

}  // namespace

void inferQuantize(const OpView& view, std::span<Facts> outputs) {
  checkedQuantization(view);
  const ElementType stated = statedOutputType(view);
  const ElementType fallback = stated == ElementType::Undefined ? ElementType::UInt8 : stated;
  setOutput(outputs, 0, view.has(2) ? view.input(2).type : fallback, view.input(0).shape);
}

void inferDequantize(const OpView& view, std::span<Facts> outputs) {
  checkedQuantization(view);
  requireSameType(view, 0, 2);
  const ElementType stated = statedOutputType(view);
  setOutput(outputs, 0, stated == ElementType::Undefined ? view.input(1).type : stated, view.input(0).shape);
}

void addLayerOps(OpTable& table) {
  using enum Op;
  using enum Feature;
  constexpr uint32_t kNorm = kComposite | kFloat16Safe | kNarrowsRange;
  table.add(BatchNormalization, {inferBatchNorm, kSeveralOutputs | kFloat16Safe, flopsPerElement<2>}).history = {
      {9, PerChannel}};
  table.add(InstanceNormalization, {inferChannelNorm, kNorm, flopsPerElement<7>});
  table.add(GroupNormalization, {inferChannelNorm, kNorm, flopsPerElement<7>}).history = {{21, PerChannel}};
  table.add(LayerNormalization, {inferLayerNorm, kNorm | kSeveralOutputs, flopsPerElement<7>});
  table.add(RMSNormalization, {inferLayerNorm, kNorm, flopsPerElement<4>});
  table.add(MeanVarianceNormalization, {likeFirstInput, 0, flopsPerElement<5>});
  table.add(LpNormalization, {inferLpNorm, 0, flopsPerElement<3>});
  table.add(LRN, {inferLrn, kFloat16Safe, flopsPerElement<5>});
  table.add(RotaryEmbedding, {inferRotary, kFloat16Safe, flopsPerElement<3>});
  table.add(QuantizeLinear, {inferQuantize, kQuantizes | kBreaksTies, nullptr, quantizerAxes, {{13, PerChannel}}});
  table.add(DequantizeLinear, {inferDequantize, kDequantizes, nullptr, quantizerAxes, {{13, PerChannel}}});
  table.add(DynamicQuantizeLinear, {inferDynamicQuantize, kSeveralOutputs | kBreaksTies, flopsPerElement<3>});
}

}  // namespace onnxfold
