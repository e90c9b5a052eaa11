#include "core/ops/nn_params.h"

#include <algorithm>

#include "core/base/checked.h"
#include "core/ops/params_support.h"
#include "core/ops/rule_support.h"

namespace onnxfold {
namespace {

/// The spatial sizes of a convolution's weight; empty unless all are known.
Ints kernelOf(const Facts& weight) {
  if (weight.rank().value_or(0) < 3) return {};
  return toNumbers(Dims(weight.shape->begin() + 2, weight.shape->end())).value_or(Ints{});
}

int64_t positive(std::string_view name, int64_t value) {
  require(value >= 1, name, " is ", value, ", but must be at least 1");
  return value;
}

int64_t readGroup(const OpView& view) { return positive("group", view.attributes().getInt("group", 1)); }

/// 0 stands for an attribute that is not given.
int64_t readCount(const OpView& view, std::string_view name) {
  const int64_t count = view.attributes().getInt(name, 0);
  require(count >= 0, name, " is ", count, ", but cannot be negative");
  return count;
}

ElementType readType(const OpView& view, std::string_view name, ElementType fallback = ElementType::Undefined) {
  return elementTypeFrom(view.attributes().getInt(name, static_cast<int64_t>(fallback)));
}

void writeType(NodeDraft& draft, std::string_view name, ElementType type,
               ElementType fallback = ElementType::Undefined) {
  writeInt(draft, name, static_cast<int64_t>(type), static_cast<int64_t>(fallback));
}

void writeConvolution(NodeDraft& draft, const Window& window, int64_t group, bool listsKernel) {
  const size_t weight = opInfo(draft.op).inputs.weight;
  const bool implied =
      weight < draft.inputs.size() && draft.inputs[weight] && !kernelOf(draft.inputs[weight]->facts()).empty();
  if (listsKernel || !implied) draft.attributes.setInts("kernel_shape", window.kernel);
  writeInt(draft, "group", group, 1);
  writeWindow(draft, window);
}

bool isGlobalPool(Op op) {
  return op == Op::GlobalAveragePool || op == Op::GlobalMaxPool || op == Op::GlobalLpPool ||
         op == Op::QLinearGlobalAveragePool;
}

bool isSkipNorm(Op op) { return op == Op::SkipLayerNormalization || op == Op::SkipSimplifiedLayerNormalization; }

bool isLastAxis(const NodeDraft& draft, int64_t axis) { return axis == -1 || draft.inputs.at(0)->rank() == axis + 1; }

bool anyAbove(const Ints& values, int64_t floor) {
  return std::any_of(values.begin(), values.end(), [&](int64_t value) { return value > floor; });
}

}  // namespace

std::optional<ConvParams> ConvParams::read(const OpView& view) {
  const size_t weight = opInfo(view.op()).inputs.weight;
  requireMinimumRank(view, weight, 3);
  const int64_t group = readGroup(view);
  auto window = readWindow(view, kernelOf(view.input(weight)));
  const auto activation = view.op() == Op::FusedConv ? readFusedActivation(view) : ActivationParams{};
  if (!window || !activation) return std::nullopt;
  window->ceilMode = false;
  return ConvParams{*std::move(window), group, *activation, view.attributes().has("kernel_shape")};
}

void ConvParams::write(NodeDraft& draft) const {
  writeConvolution(draft, window, group, listsKernel);
  if (draft.op == Op::FusedConv) writeFusedActivation(draft, activation);
}

std::optional<ConvTransposeParams> ConvTransposeParams::read(const OpView& view) {
  requireMinimumRank(view, 1, 3);
  const Attributes& attributes = view.attributes();
  auto window = readWindow(view, kernelOf(view.input(1)));
  if (!window) return std::nullopt;
  const size_t rank = window->rank();
  ConvTransposeParams params{*std::move(window), readGroup(view), attributes.getInts("output_padding"),
                             attributes.getInts("output_shape"), attributes.has("kernel_shape")};
  Ints &padding = params.outputPadding, &shape = params.outputShape;
  if (padding.empty()) padding.assign(rank, 0);
  if (shape.size() == rank + 2) shape.erase(shape.begin(), shape.begin() + 2);
  require(padding.size() == rank, "output_padding has ", padding.size(), " entries, but needs ", rank);
  require(shape.empty() || shape.size() == rank, "output_shape has ", shape.size(), " entries, but needs ", rank);
  for (const int64_t entry : padding) require(entry >= 0 && entry < (int64_t{1} << 31), "output_padding is ", padding);
  for (const int64_t entry : shape) require(entry >= 0, "output_shape is ", shape, ", but cannot be negative");
  return params;
}

void ConvTransposeParams::write(NodeDraft& draft) const {
  writeConvolution(draft, window, group, listsKernel);
  if (anyAbove(outputPadding, 0)) draft.attributes.setInts("output_padding", outputPadding);
  if (!outputShape.empty()) draft.attributes.setInts("output_shape", outputShape);
}

ConvTransposeParams ConvTransposeParams::withExplicitPads(const Ints& spatialSizes) const {
  ConvTransposeParams result = *this;
  result.window.autoPad = AutoPad::NotSet;
  result.outputShape.clear();
  result.outputPadding.resize(window.rank(), 0);
  if (outputShape.empty() && (window.autoPad == AutoPad::NotSet || window.autoPad == AutoPad::Valid)) return result;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stretched = checkedMul(spatialSizes.at(axis), window.strides[axis]);
    const int64_t full = checkedAdd(stretched, result.outputPadding[axis] + window.extent(axis) - window.strides[axis]);
    const int64_t total = checkedAdd(full, -(outputShape.empty() ? std::min(stretched, full) : outputShape[axis]));
    // An output that is larger than the full one grows at its end.
    const int64_t begin = window.autoPad == AutoPad::SameUpper ? total / 2 : total - total / 2;
    result.window.padsBegin[axis] = std::max<int64_t>(begin, 0);
    result.window.padsEnd[axis] = total - result.window.padsBegin[axis];
  }
  return result;
}

std::optional<PoolParams> PoolParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  PoolParams params;
  if (!isGlobalPool(view.op())) {
    auto window = readWindow(view, {});
    require(window.has_value(), "the attribute kernel_shape is missing");
    params.window = *std::move(window);
  }
  if (view.op() == Op::LpPool || view.op() == Op::GlobalLpPool) {
    params.p = view.opset() < 2 ? attributes.getFloat("p", 2) : static_cast<double>(attributes.getInt("p", 2));
    require(params.p > 0, "p is ", params.p, ", but must be above 0");
  }
  params.countIncludePad = attributes.getFlag("count_include_pad", false);
  params.columnMajorIndices = attributes.getFlag("storage_order", false);
  const bool isQuantized = view.op() == Op::QLinearAveragePool || view.op() == Op::QLinearGlobalAveragePool;
  params.channelsLast = isQuantized && attributes.getFlag("channels_last", false);
  return params;
}

void PoolParams::write(NodeDraft& draft) const {
  const bool isLp = draft.op == Op::LpPool || draft.op == Op::GlobalLpPool;
  if (isLp && draft.opset < 2) writeFloat(draft, "p", static_cast<float>(p), 2);
  if (isLp && draft.opset >= 2) writeInt(draft, "p", static_cast<int64_t>(p), 2);
  writeFlag(draft, "channels_last", channelsLast);
  if (isGlobalPool(draft.op)) return;
  if (draft.op != Op::QLinearAveragePool) {
    if (window.ceilMode) requireFeature(draft, Feature::CeilMode);
    if (anyAbove(window.dilations, 1)) requireFeature(draft, Feature::Dilations);
    if (countIncludePad) requireFeature(draft, Feature::CountIncludePad);
  }
  draft.attributes.setInts("kernel_shape", window.kernel);
  writeWindow(draft, window);
  if (draft.op == Op::MaxPool) writeFlag(draft, "storage_order", columnMajorIndices);
  if (draft.op != Op::MaxPool && !isLp) writeFlag(draft, "count_include_pad", countIncludePad);
}

std::optional<GemmParams> GemmParams::read(const OpView& view) {
  if (view.op() == Op::MatMul) return GemmParams{};
  const Attributes& attributes = view.attributes();
  if (attributes.getFlag("transBatchA", false) || attributes.getFlag("transBatchB", false)) return std::nullopt;
  const auto activation = view.op() == Op::FusedGemm ? readFusedActivation(view) : ActivationParams{};
  if (!activation) return std::nullopt;
  return GemmParams{attributes.getFloat("alpha", 1), attributes.getFloat("beta", 1),
                    attributes.getFlag("transA", false), attributes.getFlag("transB", false), *activation};
}

void GemmParams::write(NodeDraft& draft) const {
  if (draft.op == Op::MatMul && (alpha != 1 || transA || transB)) unsupported("MatMul neither scales nor transposes");
  const bool hasBeta = draft.op == Op::Gemm || draft.op == Op::FusedGemm;
  writeFloat(draft, "alpha", alpha, 1);
  if (hasBeta) writeFloat(draft, "beta", beta, 1);
  writeFlag(draft, "transA", transA);
  writeFlag(draft, "transB", transB);
  if (draft.op == Op::FusedGemm) writeFusedActivation(draft, activation);
  if (draft.op != Op::Gemm) return;
  if (draft.inputs.size() < 3 || !draft.inputs[2]) requireFeature(draft, Feature::OptionalBias);
  if (draft.opset < 7) draft.attributes.setInt("broadcast", 1);
}

std::optional<BatchNormParams> BatchNormParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  const bool training = view.opset() >= 14 ? attributes.getFlag("training_mode", false) : hasOutputFrom(view.node(), 1);
  for (size_t i = 1; i < view.outputCount() && !training; ++i)
    require(view.node().output(i).name().empty(), "it gives statistics only in training mode");
  return BatchNormParams{attributes.getFloat("epsilon", 1e-5F), attributes.getFloat("momentum", 0.9F), training,
                         view.opset() >= 9 || attributes.getFlag("spatial", true)};
}

void BatchNormParams::write(NodeDraft& draft) const {
  if (!spatial && draft.opset >= 9) unsupported("BatchNormalization has statistics per element only below opset 9");
  writeFloat(draft, "epsilon", epsilon, 1e-5F);
  writeFloat(draft, "momentum", momentum, 0.9F);
  writeFlag(draft, "spatial", spatial, true);
  if (draft.opset >= 14) writeFlag(draft, "training_mode", training);
  if (draft.opset < 7) writeFlag(draft, "is_test", !training);
  if (training) draft.outputs = draft.opset >= 14 ? 3 : 5;
}

std::optional<NormParams> NormParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  NormParams params;
  params.epsilon = attributes.getFloat("epsilon", isSkipNorm(view.op()) ? 1e-12F : 1e-5F);
  params.stashType = readType(view, "stash_type", ElementType::Float);
  if (view.op() == Op::InstanceNormalization) {
    params.axis = 2;
  } else if (view.op() == Op::GroupNormalization) {
    params.axis = 1;
    params.groups = positive("num_groups", attributes.getInt("num_groups"));
    params.scalesPerGroup = view.opset() < 21;
  } else {
    const auto axis = frontAxis(attributes.getInt("axis", -1), view.input(0).rank());
    if (!axis) return std::nullopt;
    params.axis = *axis;
  }
  return params;
}

void NormParams::write(NodeDraft& draft) const {
  const bool hasAxis = draft.op == Op::LayerNormalization || draft.op == Op::RMSNormalization;
  const bool grouped = draft.op == Op::GroupNormalization;
  if (hasAxis && !isLastAxis(draft, axis)) draft.attributes.setInt("axis", axis);
  writeFloat(draft, "epsilon", epsilon, isSkipNorm(draft.op) ? 1e-12F : 1e-5F);
  if (grouped) draft.attributes.setInt("num_groups", groups);
  if (hasAxis || (grouped && draft.opset >= 21)) writeType(draft, "stash_type", stashType, ElementType::Float);
}

std::optional<SoftmaxParams> SoftmaxParams::read(const OpView& view) {
  const bool quantized = view.op() == Op::QLinearSoftmax;
  const bool flattens = (quantized ? view.attributes().getInt("opset") : view.opset()) < 13;
  const auto rank = view.input(0).rank();
  if (!rank) return std::nullopt;
  const int64_t axis = checkedAxis(view.attributes().getInt("axis", flattens && !quantized ? 1 : -1), *rank);
  return SoftmaxParams{axis, flattens && axis + 1 < *rank};
}

void SoftmaxParams::write(NodeDraft& draft) const {
  const bool last = isLastAxis(draft, axis);
  if (draft.op == Op::QLinearSoftmax) {
    draft.attributes.setInt("opset", coversTrailingAxes ? 11 : 13);
  } else if (!last && coversTrailingAxes != (draft.opset < firstOpset(draft.op, Feature::SingleAxis))) {
    requireFeature(draft, Feature::SingleAxis);
    unsupported(opType(draft.op), " of opset ", draft.opset, " covers other axes");
  }
  if (!last || draft.opset < 13) draft.attributes.setInt("axis", axis);
}

std::optional<DropoutParams> DropoutParams::read(const OpView& view) {
  if (view.opset() < 12) {
    return DropoutParams{view.opset() < 7 && !view.attributes().getFlag("is_test", false),
                         view.attributes().getFloat("ratio", 0.5F)};
  }
  const auto ratio = view.has(1) ? view.input(1).scalar() : 0.5;
  const auto mode = view.has(2) ? view.input(2).scalar() : 0;
  if (mode == 0 || ratio == 0) return DropoutParams{mode.value_or(1) != 0, ratio.value_or(0.5)};
  if (!mode || !ratio) return std::nullopt;
  require(*ratio >= 0 && *ratio < 1, "ratio is ", *ratio, ", but must be at least 0 and below 1");
  return DropoutParams{true, *ratio};
}

std::optional<QuantizeParams> QuantizeParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  QuantizeParams params{std::nullopt, readCount(view, "block_size"), attributes.getFlag("saturate", true),
                        readType(view, "output_dtype"), readType(view, "precision")};
  const Facts& scale = view.input(1);
  if (!scale.shape) return std::nullopt;
  if (scale.shape->empty() || (params.blockSize == 0 && product(*scale.shape) == 1)) return params;
  params.axis = frontAxis(attributes.getInt("axis", 1), view.input(0).rank());
  if (!params.axis) return std::nullopt;
  return params;
}

void QuantizeParams::write(NodeDraft& draft) const {
  if (axis) requireFeature(draft, Feature::PerChannel);
  if (axis) draft.attributes.setInt("axis", *axis);
  writeInt(draft, "block_size", blockSize);
  writeType(draft, "output_dtype", outputType);
  if (draft.op != Op::QuantizeLinear) return;
  writeFlag(draft, "saturate", saturate, true);
  writeType(draft, "precision", precision);
}

std::optional<AttentionParams> AttentionParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  AttentionParams params;
  if (attributes.has("scale")) params.scale = attributes.getFloat("scale", 1);
  params.causal = attributes.getFlag("is_causal", false);
  params.queryHeads = readCount(view, "q_num_heads");
  params.keyValueHeads = readCount(view, "kv_num_heads");
  params.softcap = attributes.getFloat("softcap", 0);
  params.scoresOutputMode = readCount(view, "qk_matmul_output_mode");
  require(params.scoresOutputMode <= 3, "qk_matmul_output_mode is ", params.scoresOutputMode, ", but must be 0 to 3");
  params.softmaxPrecision = readType(view, "softmax_precision");
  params.leftWindow = attributes.getInt("left_window_size", -1);
  params.rightWindow = attributes.getInt("right_window_size", -1);
  require(std::min(params.leftWindow, params.rightWindow) >= -1, "a window's size must be -1 or more");
  return params;
}

void AttentionParams::write(NodeDraft& draft) const {
  if (scale) draft.attributes.setFloat("scale", *scale);
  writeFlag(draft, "is_causal", causal);
  writeInt(draft, "q_num_heads", queryHeads);
  writeInt(draft, "kv_num_heads", keyValueHeads);
  writeFloat(draft, "softcap", softcap, 0);
  writeInt(draft, "qk_matmul_output_mode", scoresOutputMode);
  writeType(draft, "softmax_precision", softmaxPrecision);
  writeInt(draft, "left_window_size", leftWindow, -1);
  writeInt(draft, "right_window_size", rightWindow, -1);
}

std::optional<RotaryParams> RotaryParams::read(const OpView& view) {
  const RotaryParams params{view.attributes().getFlag("interleaved", false), readCount(view, "num_heads"),
                            readCount(view, "rotary_embedding_dim")};
  require(params.rotaryDim % 2 == 0, "rotary_embedding_dim is ", params.rotaryDim, ", but must be even");
  return params;
}

void RotaryParams::write(NodeDraft& draft) const {
  writeFlag(draft, "interleaved", interleaved);
  writeInt(draft, "num_heads", heads);
  writeInt(draft, "rotary_embedding_dim", rotaryDim);
}

}  // namespace onnxfold
