#include "passes/match/permutation.h"
#include "passes/match/quantization.h"
#include "passes/ort/ort.h"

namespace onnxfold {
namespace ort {
namespace {

using namespace match;

bool isPlainFloat(const Node& node) { return node.output().type() == ElementType::Float && !readsDequantized(node); }

Outcome activationIntoLayer(const Node& root, Patch& patch) {
  const Node* layer = root.input(0).soleUser() != nullptr ? root.input(0).producer() : nullptr;
  if (layer == nullptr || (!layer->is(Op::Conv) && !layer->is(Op::Gemm))) return noMatch();
  if (!isPlainFloat(*layer)) return miss(root, "ONNX Runtime's fused layers are for float, outside Q/DQ groups");
  const std::optional<ActivationParams> activation = tryRead<ActivationParams>(root);
  if (!activation) return miss(root, "its bounds are not constant");
  if (layer->is(Op::Gemm)) {
    if (root.is(Op::Clip) || layer->opset() < 7 || layer->output().rank() != 2) return noMatch();
    auto params = read<GemmParams>(*layer);
    params.activation = *activation;
    return patch.replace(root, patch.add(Op::FusedGemm, layer->inputs(), params));
  }
  std::optional<ConvParams> params = tryRead<ConvParams>(*layer);
  if (!params || (root.is(Op::Clip) && activation->alpha > activation->beta)) return noMatch();
  params->activation = *activation;
  return patch.replace(root, patch.add(Op::FusedConv, layer->inputs(), *params));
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
    const Scaled operand = withoutScalings(*inputs[side]);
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

/// Cast(MatMulInteger(a, b)) * (scale of a * scale of b), as dynamic quantization writes it.
Outcome fuseIntegerMatMul(const Node& mul, Patch& patch) {
  for (const size_t side : {0, 1}) {
    const Node* cast = soleProducer(mul.input(side), Op::Cast);
    const Node* product = cast != nullptr ? soleProducer(cast->input(0), Op::MatMulInteger) : nullptr;
    const Node* scales = mul.input(1 - side).producerIf(Op::Mul);
    if (product == nullptr || scales == nullptr || mul.output().type() != ElementType::Float) continue;
    const Node* quantize = product->input(0).producerIf(Op::DynamicQuantizeLinear);
    if (quantize == nullptr || product->inputIf(2) != &quantize->output(2) || product->input(1).rank() != 2) continue;
    const Value& ownScale = quantize->output(1);
    if (scales->inputIf(0) != &ownScale && scales->inputIf(1) != &ownScale) continue;
    const auto fitsColumns = [&](const Value* value) {
      return value == nullptr || isPerColumn(*value, mul.output()) || (scalarOf(*value) && value->rank() <= 1);
    };
    const Value *weight = &product->input(1), *weightScale = &otherInput(*scales, ownScale);
    const Value* weightZero = product->inputIf(3);
    if (!fitsColumns(weightScale) || !fitsColumns(weightZero)) continue;

    patch.changesRounding();
    const Node* add = mul.output().soleUserIf(Op::Add);
    const Value* bias = add != nullptr ? &otherInput(*add, mul.output()) : nullptr;
    if (bias != nullptr && !isPerColumn(*bias, mul.output())) bias = nullptr;
    const Value& result =
        product->input(0).soleUser() != nullptr
            ? patch.add(Op::DynamicQuantizeMatMul, {&quantize->input(0), weight, weightScale, weightZero, bias})
            : patch.add(Op::MatMulIntegerToFloat,
                        {&product->input(0), weight, &ownScale, weightScale, &product->input(2), weightZero, bias});
    return patch.replace(bias != nullptr ? *add : mul, result);
  }
  return noMatch();
}

}  // namespace
}  // namespace ort

Pass ortLayersPass() {
  return {.name = "ort-layers",
          .description = "Writes ONNX Runtime's FusedConv, FusedGemm, FusedMatMul and dynamically quantized products.",
          .phase = Phase::Target,
          .targets = kForOnnxRuntime,
          .rules = {{"activation-into-layer",
                     {Op::Relu, Op::LeakyRelu, Op::Clip, Op::Sigmoid, Op::HardSigmoid, Op::Tanh},
                     ort::activationIntoLayer},
                    {"operands-into-matmul", {Op::MatMul, Op::FusedMatMul}, ort::operandsIntoMatMul},
                    {"scale-into-matmul", {Op::Mul, Op::Div}, ort::scaleIntoMatMul},
                    {"integer-matmul", {Op::Mul}, ort::fuseIntegerMatMul}}};
}

}  // namespace onnxfold
