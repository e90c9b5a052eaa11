#include "passes/simplify/simplify.h"

#include <algorithm>
#include <cmath>

#include "passes/match/quantization.h"

namespace onnxfold {
namespace quant {
namespace {

using namespace match;

Outcome dropRoundTrip(const Node& quantize, Patch& patch) {
  const Node* dequantize = quantize.input(0).producer();
  if (!isDequantize(dequantize) || !undoes(quantize, *dequantize)) return noMatch();
  return patch.replace(quantize, dequantize->input(0));
}

/// Quantizing saturates, which makes a Relu or Clip idle whose bounds lie at or beyond the type's ends.
Outcome clampIntoQuantize(const Node& quantize, Patch& patch) {
  const Node* clamp = quantize.input(0).producer();
  if (clamp == nullptr || (!clamp->is(Op::Relu) && !clamp->is(Op::Clip))) return noMatch();
  const std::optional<Quantization> quantization = Quantization::perTensor(quantize);
  const std::optional<ActivationParams> params = tryRead<ActivationParams>(*clamp);
  if (!quantization || !params || clamp->output().soleUser() == nullptr) return noMatch();
  const double low = clamp->is(Op::Relu) ? 0 : params->alpha, high = clamp->is(Op::Relu) ? INFINITY : params->beta;
  if (quantization->quantize(low) != lowestValue(quantization->type) ||
      quantization->quantize(high) != highestValue(quantization->type)) {
    return miss(*clamp, cat("it cuts off more than ", quantize.describe(), " does by saturating"));
  }
  rebuild(patch, quantize, quantize.inputsWith(0, clamp->input(0)));
  return patch.done();
}

/// Whether the node only picks elements of its first input, and runtimes can do that on the type.
bool picksElements(const Node& node, ElementType type) {
  if (node.usesOutput(1) || (!isByte(type) && type != ElementType::Float16)) return false;
  if (node.is(Op::MaxPool)) {
    // A dilated window may hold nothing but padding, and then gives the type's lowest value.
    const std::optional<PoolParams> pool = tryRead<PoolParams>(node);
    return pool && (!isByte(type) || opsetHas(node, Feature::AllTypes)) &&
           pool->window.dilations == Ints(pool->window.rank(), 1);
  }
  return opsetHas(node, Op::Flatten, Feature::AllTypes) &&
         (hasTrait(node, kReshaping) || node.is(Op::Transpose) || node.is(Op::Gather) || node.is(Op::Slice));
}

/// A whole group DequantizeLinear, move, QuantizeLinear is the move on integers.
Outcome moveIntegers(const Node& quantize, Patch& patch) {
  const Node* move = quantize.input(0).producer();
  if (move == nullptr || move->output().soleUser() == nullptr || !move->hasInput(0)) return noMatch();
  const Node* dequantize = move->input(0).producer();
  if (!isDequantize(dequantize) || !Quantization::perTensor(*dequantize) || !undoes(quantize, *dequantize))
    return noMatch();
  // Compilers for accelerators want nothing between a QuantizeLinear and its DequantizeLinear.
  if (!patch.target().prefers(Form::IntegerMoves) || !picksElements(*move, quantize.output().type())) return noMatch();
  return patch.replace(quantize, patch.addLike(*move, move->inputsWith(0, dequantize->input(0))).output());
}

/// The same for half floats that a converter widens around an operator.
Outcome moveHalfFloats(const Node& narrow, Patch& patch) {
  const Node* move = narrow.input(0).producer();
  if (move == nullptr || move->output().soleUser() == nullptr || !move->hasInput(0)) return noMatch();
  const Node* widen = move->input(0).producerIf(Op::Cast);
  const ElementType type = narrow.output().type();
  if (widen == nullptr || type != ElementType::Float16 || widen->input(0).type() != type) return noMatch();
  if (!holdsAllValuesOf(widen->output().type(), type) || !picksElements(*move, type)) return noMatch();
  return patch.replace(narrow, patch.addLike(*move, move->inputsWith(0, widen->input(0))).output());
}

/// Whether a runtime may want the node's constants quantized: to run it on integers, or to keep a weight small.
bool wantsQuantizedConstants(const Node& node) {
  if (node.is(Op::Conv) || node.is(Op::ConvTranspose) || node.is(Op::Gemm) || node.is(Op::MatMul)) return true;
  const Operands inputs = node.inputs();
  return std::any_of(inputs.begin(), inputs.end(), [](const Value* input) {
    return input != nullptr && isDequantize(input->producer()) && input->producer()->constantInput(0) == nullptr;
  });
}

/// Quantizers also catch the arithmetic on sizes. Its few numbers are no weights, and must be known to fold the rest.
Outcome foldSmallConstant(const Node& dequantize, Patch& patch) {
  const Tensor* stored = dequantize.constantInput(0);
  const std::optional<Quantization> quantization =
      stored != nullptr ? Quantization::perTensor(dequantize) : std::nullopt;
  if (!quantization || stored->rank() > 1 || stored->size() > Facts::kMaxElements) return noMatch();
  const std::vector<const Node*> users = fewUsers(dequantize.output());
  const auto wantsIt = [](const Node* user) { return wantsQuantizedConstants(*user); };
  if (users.empty() || std::any_of(users.begin(), users.end(), wantsIt)) return noMatch();
  std::vector<double> numbers = stored->toDoubles();
  for (double& number : numbers) number = quantization->dequantize(number);
  return patch.replace(dequantize, patch.constant(Tensor::ofDoubles(quantization->realType, stored->shape(), numbers)));
}

/// A quantized weight is reshaped as it is stored.
Outcome reshapeQuantizedWeight(const Node& reshape, Patch& patch) {
  const Node* dequantize = reshape.input(0).producer();
  const std::optional<Shape> shape = reshape.output().facts().staticShape();
  if (!isDequantize(dequantize) || !shape || reshape.input(0).soleUser() == nullptr) return noMatch();
  if (!mayRewriteConstant(dequantize->input(0)) || !Quantization::perTensor(*dequantize)) return noMatch();
  const Value& stored = patch.constant(dequantize->constantInput(0)->reshaped(*shape));
  return patch.replace(reshape, patch.addLike(*dequantize, dequantize->inputsWith(0, stored)));
}

}  // namespace
}  // namespace quant

Pass simplifyQuantizationPass() {
  const std::vector<Op> quantizers = opsWith(kQuantizes);
  return {.name = "simplify-quantization",
          .description =
              "Removes conversions to and from narrow types that change nothing, and Relu or Clip that "
              "quantizing does anyway.",
          .rules = {{"quantize-round-trip", quantizers, quant::dropRoundTrip},
                    {"clamp-into-quantize", quantizers, quant::clampIntoQuantize},
                    {"move-integers", quantizers, quant::moveIntegers},
                    {"small-constant", opsWith(kDequantizes), quant::foldSmallConstant},
                    {"move-half-floats", {Op::Cast}, quant::moveHalfFloats},
                    {"reshape-quantized-weight",
                     {Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze},
                     quant::reshapeQuantizedWeight}}};
}

}  // namespace onnxfold
