#include "passes/fuse/fuse.h"
#include "passes/match/permutation.h"

namespace onnxfold::fuse {
namespace {

bool isPlainFloat(const Node& node) { return node.output().type() == ElementType::Float && !readsDequantized(node); }

Rule activationIntoLayer() {
  const Pattern linear = Conv() | Gemm();
  const Pattern pattern = call({Op::Relu, Op::LeakyRelu, Op::Clip, Op::Sigmoid, Op::HardSigmoid, Op::Tanh}, {linear});
  return fusion("activation-into-layer", pattern, [=](const Match& match, Patch& patch) {
    const Node &root = match.root(), &layer = match.node(linear);
    if (!isPlainFloat(layer)) return miss(root, "ONNX Runtime's fused layers are for float, outside Q/DQ groups");
    const std::optional<ActivationParams> activation = tryRead<ActivationParams>(root);
    if (!activation) return miss(root, "its bounds are not constant");
    if (layer.is(Op::Gemm)) {
      if (root.is(Op::Clip) || !opsetHas(layer, Feature::NumpyBroadcast) || layer.output().rank() != 2)
        return noMatch();
      auto params = read<GemmParams>(layer);
      params.activation = *activation;
      return patch.replace(root, patch.add(Op::FusedGemm, layer.inputs(), params));
    }
    std::optional<ConvParams> params = tryRead<ConvParams>(layer);
    if (!params || (root.is(Op::Clip) && activation->alpha > activation->beta)) return noMatch();
    params->activation = *activation;
    return patch.replace(root, patch.add(Op::FusedConv, layer.inputs(), *params));
  });
}

std::optional<GemmParams> batchedProduct(const Node* node) {
  if (node == nullptr || (!node->is(Op::MatMul) && !node->is(Op::FusedMatMul)) || !isPlainFloat(*node)) return {};
  if (node->attributes().getFlag("transBatchA", false) || node->attributes().getFlag("transBatchB", false)) return {};
  return node->input(0).rank() >= 2 && node->input(1).rank() >= 2 ? tryRead<GemmParams>(*node) : std::nullopt;
}

Outcome operandsIntoMatMul(const Node& root, Patch& patch) {
  std::optional<GemmParams> params = batchedProduct(&root);
  if (!params) return noMatch();
  Operands inputs = root.inputs();
  for (const size_t side : {0, 1}) {
    const ScaledValue operand = withoutScalings(*inputs[side]);
    if (operand.value != inputs[side]) patch.changesRounding();
    params->alpha *= static_cast<float>(operand.factor);
    inputs[side] = operand.value;
    if (permOf(operand.value->producer()) != matrixPerm(*operand.value->rank())) continue;
    bool& flag = side == 0 ? params->transA : params->transB;
    flag = !flag;
    inputs[side] = &operand.value->producer()->input(0);
  }
  return inputs == root.inputs() ? noMatch() : patch.replace(root, patch.add(Op::FusedMatMul, inputs, *params));
}

Outcome scaleIntoMatMul(const Node& root, Patch& patch) {
  const std::optional<ScalarOperation> scale = scaling(root);
  const Node* product = scale && scale->operand->soleUser() != nullptr ? scale->operand->producer() : nullptr;
  std::optional<GemmParams> params = batchedProduct(product);
  if (!params) return noMatch();
  params->alpha *= static_cast<float>(scale->number);
  patch.changesRounding();
  return patch.replace(root, patch.add(Op::FusedMatMul, product->inputs(), *params));
}

bool isPerColumn(const Value& value, const Value& result) {
  return value.constant() != nullptr && value.rank() == 1 && lastSize(value) == lastSize(result);
}

/// As dynamic quantization writes it.
Rule integerMatMul() {
  const Pattern bytes, weight, ownScale, weightScale, product = MatMulInteger(bytes, weight);
  return fusion(
      "integer-matmul", Mul(Cast(product), Mul(ownScale, weightScale).shared()), [=](const Match& match, Patch& patch) {
        const Value& scaled = match.root().output();
        const Node* quantize = match[bytes].producerIf(Op::DynamicQuantizeLinear);
        const Value *zero = match.node(product).inputIf(2), *weightZero = match.node(product).inputIf(3);
        if (quantize == nullptr || &match[ownScale] != &quantize->output(1) || zero != &quantize->output(2))
          return noMatch();
        const auto fitsColumns = [&](const Value* value) {
          return value == nullptr || isPerColumn(*value, scaled) || (scalarOf(*value) && value->rank() <= 1);
        };
        if (scaled.type() != ElementType::Float || match[weight].rank() != 2 || !fitsColumns(&match[weightScale]) ||
            !fitsColumns(weightZero))
          return noMatch();
        patch.changesRounding();
        const Node* add = scaled.soleUserIf(Op::Add);
        const Value* bias =
            add != nullptr && isPerColumn(otherInput(*add, scaled), scaled) ? &otherInput(*add, scaled) : nullptr;
        const Value& result =
            match.owns(match[bytes])
                ? patch.add(Op::DynamicQuantizeMatMul,
                            {&quantize->input(0), &match[weight], &match[weightScale], weightZero, bias})
                : patch.add(Op::MatMulIntegerToFloat, {&match[bytes], &match[weight], &match[ownScale],
                                                       &match[weightScale], zero, weightZero, bias});
        return patch.replace(bias != nullptr ? *add : match.root(), result);
      });
}

}  // namespace

Pass ortLayersPass() {
  return {.name = "ort-layers",
          .description = "Writes ONNX Runtime's FusedConv, FusedGemm, FusedMatMul and dynamically quantized products.",
          .phase = Phase::Target,
          .needs = Form::ContribOps,
          .isChoice = true,
          .rules = {activationIntoLayer(),
                    {"operands-into-matmul", {Op::MatMul, Op::FusedMatMul}, operandsIntoMatMul},
                    {"scale-into-matmul", {Op::Mul, Op::Div}, scaleIntoMatMul},
                    integerMatMul()}};
}

}  // namespace onnxfold::fuse
