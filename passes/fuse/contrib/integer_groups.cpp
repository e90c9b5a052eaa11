// DequantizeLinear, an operator and QuantizeLinear as one operator on bytes.
#include <algorithm>

#include "passes/fuse/fuse.h"

namespace onnxfold::fuse {
namespace {

/// Integers with constant scales, and one zero point for all.
struct Operand {
  /// With several scales only along `channelAxis`.
  static std::optional<Operand> behind(const Value& real, std::optional<int64_t> channelAxis = std::nullopt) {
    const auto found = isDequantize(real.producer()) ? Quantization::of(*real.producer()) : std::nullopt;
    if (!found || real.type() != ElementType::Float || found->scales.type() != ElementType::Float) return {};
    if (found->params.blockSize != 0 || (found->params.axis && found->params.axis != channelAxis)) return {};
    // Kernels multiply and divide scales, which must stay far from the ends of float.
    const auto isUsable = [](double scale) { return scale > 0x1p-60 && scale < 0x1p30; };
    if (!found->commonZeroPoint() || found->scales.size() == 0 ||
        !std::ranges::all_of(found->scales.toDoubles(), isUsable))
      return {};
    return Operand{&real.producer()->input(0), *found};
  }

  void appendTo(Operands& inputs, Patch& patch) const {
    const Shape shape = quantization.scales.size() == 1 ? Shape{} : Shape{quantization.scales.size()};
    inputs.push_back(stored);
    inputs.push_back(&patch.constant(quantization.scales.reshaped(shape)));
    inputs.push_back(&patch.constant(Tensor::filled(stored->type(), shape, quantization.zeroPoint())));
  }

  const Value* stored = nullptr;
  Quantization quantization;
};

/// The operator, the QuantizeLinear after it, and the inputs of what replaces them.
struct Group {
  /// False unless the value is dequantized from the type of the result, with one scale.
  bool takeActivation(const Value& real) {
    const std::optional<Operand> operand = Operand::behind(real);
    if (!operand || operand->stored->type() != result.type) return false;
    operand->appendTo(inputs, *patch);
    return true;
  }
  void takeResult() {
    inputs.push_back(&patch->scalar(ElementType::Float, result.scale()));
    inputs.push_back(&patch->scalar(result.type, result.zeroPoint()));
  }
  Outcome become(Op op) const { return patch->replace(*quantize, patch->add(op, inputs)); }
  template <class Params>
  Outcome become(Op op, const Params& params) const {
    return patch->replace(*quantize, patch->add(op, inputs, params));
  }
  Outcome misfit() const { return miss(*node, "its inputs are not quantized as the integer operator needs them"); }

  const Node *node, *quantize;
  Quantization result;
  Patch* patch;
  Operands inputs;
};

/// An integer layer adds its bias to the sum of products, so the bias must count in the same steps.
bool countsInProducts(const Operand& bias, const Operand& data, const Operand& weight) {
  const Tensor* stored = bias.stored->constant();
  if (stored == nullptr || stored->type() != ElementType::Int32 || stored->rank() != 1 ||
      bias.quantization.zeroPoint() != 0)
    return false;
  const auto channels = static_cast<size_t>(stored->size());
  for (const Operand* operand : {&bias, &weight}) {
    if (operand->quantization.scales.size() != 1 && operand->quantization.scales.size() != channels) return false;
  }
  for (size_t channel = 0; channel < channels; ++channel) {
    if (!isAbout(bias.quantization.scale(channel), data.quantization.scale(0) * weight.quantization.scale(channel),
                 ElementType::Float))
      return false;
  }
  return true;
}

/// Whether no sum of products can leave an int32, whatever the bytes are.
bool sumFits(const Node& layer, const Operand* bias, int64_t channelAxis) {
  const Facts& weight = layer.input(1).facts();
  const Dim depth = layer.is(Op::Conv) ? product(Dims(weight.shape->begin() + 1, weight.shape->end()))
                                       : *weight.dim(channelAxis == 0 ? -1 : -2);
  double largest = 0;
  if (bias != nullptr) {
    for (const double level : bias->stored->constant()->toDoubles()) largest = std::max({largest, level, -level});
  }
  return depth.isConstant() && static_cast<double>(depth.value()) * 255 * 255 + largest < 0x1p31;
}

Outcome fuseLayer(Group& group) {
  const Node& layer = *group.node;
  if (layer.input(0).rank() < 2 || layer.input(1).rank() < 2) return noMatch();
  if (layer.is(Op::Gemm) && layer.input(0).rank() != 2) return noMatch();
  const auto gemm = layer.is(Op::Gemm) ? read<GemmParams>(layer) : GemmParams{};
  const int64_t channelAxis = layer.is(Op::Conv) || gemm.transB ? 0 : 1;
  const bool hasChannels = layer.is(Op::Conv) || layer.input(1).rank() == 2;
  const auto weight = Operand::behind(layer.input(1), hasChannels ? std::optional(channelAxis) : std::nullopt);
  const auto bias = layer.hasInput(2) ? Operand::behind(layer.input(2), 0) : std::nullopt;
  if (!weight || gemm.alpha != 1 || gemm.beta != 1 || !group.takeActivation(layer.input(0))) return group.misfit();
  // There is no kernel for signed data with unsigned weights.
  if (weight->stored->type() != ElementType::Int8 && weight->stored->type() != group.result.type) return group.misfit();
  if (layer.hasInput(2) && (!bias || !countsInProducts(*bias, *Operand::behind(layer.input(0)), *weight))) {
    return miss(layer, "its bias is not quantized by the product of the other two scales");
  }
  if (!sumFits(layer, bias ? &*bias : nullptr, channelAxis)) return miss(layer, "its sums might overflow 32 bits");
  const Value* storedBias = bias ? bias->stored : nullptr;
  weight->appendTo(group.inputs, *group.patch);
  if (layer.is(Op::Gemm)) group.inputs.push_back(storedBias);
  group.takeResult();
  if (layer.is(Op::Gemm)) return group.become(Op::QGemm, gemm);
  if (layer.is(Op::MatMul)) return group.become(Op::QLinearMatMul);
  if (bias) group.inputs.push_back(storedBias);
  const std::optional<ConvParams> params = tryRead<ConvParams>(layer);
  return params ? group.become(Op::QLinearConv, *params) : noMatch();
}

/// `op` takes each input with its scale and zero point, and the attributes of the node.
Outcome fuseAlike(Group& group, Op op) {
  if (op == Op::QLinearConcat) group.takeResult();
  for (const Value* input : group.node->inputs()) {
    if (!group.takeActivation(*input)) return group.misfit();
  }
  if (op == Op::QLinearConcat) return group.become(op, read<AxisParams>(*group.node));
  group.takeResult();
  NodeDraft draft = group.patch->draft(op, group.inputs);
  if (op == Op::QLinearLeakyRelu) draft.attributes.setFloat("alpha", group.node->attributes().getFloat("alpha", 0.01F));
  if (op == Op::QLinearGlobalAveragePool) draft.attributes.setInt("channels_last", 0);
  return group.patch->replace(*group.quantize, group.patch->addNode(std::move(draft)));
}

Outcome fuseGroup(const Node& quantize, Patch& patch) {
  const Node* node = quantize.input(0).soleUser() != nullptr ? quantize.input(0).producer() : nullptr;
  const std::optional<Quantization> result = Quantization::perTensor(quantize);
  if (node == nullptr || !readsDequantized(*node) || !result || !node->output().rank()) return noMatch();
  if (!isByte(result->type) || result->realType != ElementType::Float || !patch.allows(Op::QLinearConv))
    return noMatch();
  Group group{node, &quantize, *result, &patch, {}};
  const Op op = opInfo(node->op()).integerForm;
  if (op == Op::Unknown) return noMatch();
  return hasTrait(*node, kDotProduct) ? fuseLayer(group) : fuseAlike(group, op);
}

}  // namespace

Pass ortIntegerGroupsPass() {
  return {.name = "ort-integer-groups",
          .description = "Turns Q/DQ groups into QLinearConv and its like, whose results may round to the next level.",
          .phase = Phase::Target,
          .needs = Form::ContribOps,
          .byDefault = false,
          .rules = {{"integer-group", opsWith(kQuantizes), fuseGroup}}};
}

}  // namespace onnxfold::fuse
