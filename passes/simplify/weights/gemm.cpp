#include "passes/match/permutation.h"
#include "passes/match/quantization.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace weights {
namespace {

using namespace match;

/// A Gemm, or a MatMul that could be one.
std::optional<GemmParams> matrixProduct(const Node* node) {
  if (node == nullptr || (!node->is(Op::Gemm) && !node->is(Op::MatMul)) ||
      !opsetHas(*node, Op::Gemm, Feature::NumpyBroadcast))
    return std::nullopt;
  const ElementType type = node->output().type();
  // Gemm's integer types are in the spec, but not in the runtimes.
  if ((!isFloatOrHalf(type) && type != ElementType::Double) || readsDequantized(*node)) return std::nullopt;
  if (node->input(0).rank() != 2 || node->input(1).rank() != 2) return std::nullopt;
  return tryRead<GemmParams>(*node);
}

bool mayOmitBias(const Node& product) {
  return product.hasInput(2) || opsetHas(product, Op::Gemm, Feature::OptionalBias);
}

Outcome addIntoGemm(const Node& add, Patch& patch) {
  if (add.inputCount() != 2 || !hasTrait(add, kElementwise)) return noMatch();
  Outcome outcome = noMatch();
  for (const size_t side : {0, 1}) {
    const Value &result = add.input(side), &bias = add.input(1 - side);
    std::optional<GemmParams> params = matrixProduct(result.producer());
    if (!params || result.soleUser() == nullptr || result.producer()->hasInput(2)) continue;
    if (!broadcastsInto(bias, result)) {
      outcome = miss(add, "it may make the product larger, which a Gemm's bias cannot");
      continue;
    }
    params->beta = add.is(Op::Sub) && side == 0 ? -1 : 1;
    if (add.is(Op::Sub) && side == 1) params->alpha = -params->alpha;
    const Node& product = *result.producer();
    patch.changesRounding();
    return patch.replace(add, patch.add(Op::Gemm, {&product.input(0), &product.input(1), &bias}, *params));
  }
  return outcome;
}

Outcome transposeIntoGemm(const Node& root, Patch& patch) {
  std::optional<GemmParams> params = matrixProduct(&root);
  if (!params || !mayOmitBias(root)) return noMatch();
  for (const size_t side : {0, 1}) {
    const Node* transpose = root.input(side).producer();
    if (permOf(transpose) != Ints{1, 0} || isDequantize(transpose->input(0).producer())) continue;
    bool& flag = side == 0 ? params->transA : params->transB;
    flag = !flag;
    return patch.replace(root, patch.add(Op::Gemm, root.inputsWith(side, transpose->input(0)), *params));
  }
  return noMatch();
}

/// (AB)' is B'A'. A constant B stays where it is, since runtimes pack only that side in advance.
Outcome transposeAfterGemm(const Node& transpose, Patch& patch) {
  const Node* product = transpose.input(0).producer();
  std::optional<GemmParams> params = matrixProduct(product);
  if (!params || permOf(&transpose) != Ints{1, 0} || product->output().soleUser() == nullptr) return noMatch();
  if (product->hasInput(2) || !mayOmitBias(*product) || product->constantInput(1) != nullptr) return noMatch();
  const GemmParams swapped{params->alpha, 1, !params->transB, !params->transA};
  return patch.replace(transpose, patch.add(Op::Gemm, {&product->input(1), &product->input(0)}, swapped));
}

Outcome scaleIntoGemm(const Node& root, Patch& patch) {
  const std::optional<ScalarOperation> scale = scaling(root);
  const Node* product = scale ? soleProducer(*scale->operand, Op::MatMul) : nullptr;
  std::optional<GemmParams> params = matrixProduct(product);
  if (!params || !mayOmitBias(*product) || root.output().type() != ElementType::Float) return noMatch();
  params->alpha = static_cast<float>(scale->number);
  patch.changesRounding();
  return patch.replace(root, patch.add(Op::Gemm, product->inputs(), *params));
}

/// A Gemm between two Reshapes that only fold the leading axes into rows and back.
Outcome unflattenGemm(const Node& outer, Patch& patch) {
  const Node* product = outer.input(0).producer();
  const std::optional<GemmParams> params = matrixProduct(product);
  if (!params || product->output().soleUser() == nullptr) return noMatch();
  if (params->transA || params->transB || params->alpha != 1 || params->beta != 1) return noMatch();
  const Value& rows = product->input(0);
  if (rows.producer() == nullptr || !hasTrait(*rows.producer(), kReshaping) || rows.soleUser() == nullptr)
    return noMatch();
  const std::optional<int64_t> depth = lastSize(rows), width = lastSize(product->output());
  const Value *data = &rows.producer()->input(0), *bias = product->inputIf(2);
  // Only with elements in each row does the outer Reshape show that the numbers of rows agree.
  if (!depth || !width || width == 0 || lastSize(outer.output()) != width || !data->shape()) return noMatch();
  if (bias != nullptr && (!bias->rank() || *bias->rank() > 1)) return noMatch();
  Dims shape = *outer.output().shape();
  shape.back() = *depth;
  if (data->shape() != shape) {
    // One Reshape stays, so this gains only the nodes that compute the other one's target.
    const std::optional<Ints> target = reshapeTarget(shape, *data->shape());
    if (!target || !outer.hasInput(1) || outer.constantInput(1) != nullptr) return noMatch();
    data = &addReshape(patch, *data, *target);
  }
  const Value& result = patch.add(Op::MatMul, {data, &product->input(1)});
  return patch.replace(outer, bias != nullptr ? patch.add(Op::Add, {&result, bias}) : result);
}

}  // namespace
}  // namespace weights

Pass formGemmPass() {
  return {.name = "form-gemm",
          .description = "Makes one Gemm of a matrix product and the Transposes, scale and bias around it.",
          .rules = {{"add-into-gemm", {Op::Add, Op::Sub, Op::Sum}, weights::addIntoGemm},
                    {"transpose-into-gemm", {Op::Gemm, Op::MatMul}, weights::transposeIntoGemm},
                    {"transpose-after-gemm", {Op::Transpose}, weights::transposeAfterGemm},
                    {"scale-into-gemm", {Op::Mul, Op::Div}, weights::scaleIntoGemm},
                    {"unflatten-gemm", {Op::Reshape, Op::Unsqueeze}, weights::unflattenGemm}}};
}

}  // namespace onnxfold
