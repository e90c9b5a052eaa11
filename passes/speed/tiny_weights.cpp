// Weight decay leaves numbers near 0 in trained models. Their products are subnormal, which many CPUs compute slowly.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "core/tensor/transform.h"
#include "passes/speed/weight_probe.h"
#include "passes/speed/weighted_layer.h"

namespace onnxfold::speed {
namespace {

constexpr float kTiny = 1e-20F;
/// Ordinary numbers lie between these. A tiny one stays far below their last digit, even after a few such factors.
constexpr float kSmallest = 1e-6F, kLargest = 1e5F;
constexpr size_t kMaxValues = 256;

bool isTiny(float number) { return number != 0 && std::abs(number) < kTiny; }

bool hasOrdinaryConstants(const Node& node) {
  if (const auto scale = scaling(node)) return std::abs(scale->number) <= kLargest;
  if (std::abs(node.attributes().getFloat("alpha", 1)) > kLargest) return false;
  return std::ranges::all_of(node.inputs(), [&](const Value* input) {
    if (input == nullptr || input->type() != ElementType::Float || node.is(Op::Clip)) return true;
    const Tensor* numbers = input->constant();
    return numbers == nullptr ? !input->isGraphInput() || input == node.inputIf(0)
                              : smallSlices(numbers->reshaped({1, numbers->size()}), 0, kLargest)[0];
  });
}

bool isNormalizing(const Node& node) {
  return node.is(Op::Softmax) || (hasTrait(node, kNarrowsRange) && hasTrait(node, kComposite) &&
                                  node.attributes().getFloat("epsilon", 1) > kTiny);
}

/// Whether each of its results adds up some channel that is not faint, whose ordinary size drowns a tiny error.
bool mixesChannels(const Node& node, const std::vector<bool>& faint) {
  const auto layer = WeightedLayer::of(&node);
  if (!hasTrait(node, kDotProduct) || (layer && layer->isDepthwise())) return false;
  if (std::ranges::count(faint, true) == 0) return true;
  if (!layer || layer->groups != 1 || layer->inputChannels() != std::ssize(faint)) return false;
  const std::vector<float> weights = layer->weight().toFloats();
  const Ints strides = denseStrides(layer->weight().shape());
  std::vector<bool> readsFaint(layer->outputChannels()), readsOrdinary(readsFaint);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (std::abs(weights[i]) <= kSmallest) continue;
    (faint[i / strides[layer->inputsAxis] % std::ssize(faint)]
         ? readsFaint
         : readsOrdinary)[i / strides[layer->outputsAxis] % layer->outputChannels()] = true;
  }
  return std::equal(readsFaint.begin(), readsFaint.end(), readsOrdinary.begin(), std::less_equal());
}

bool passesOn(const Node& node) {
  return hasTrait(node, kWellConditioned) || isWellConditioned(node) || hasTrait(node, kMovesData) ||
         hasTrait(node, kDotProduct) || resamplesImage(node) || node.is(Op::Concat) || node.is(Op::Split) ||
         node.is(Op::ReduceMean) || node.is(Op::Resize);
}

/// Whether nothing can magnify a tiny error in the value before it is drowned.
bool drownsErrors(const Value& start, const std::vector<bool>& faint) {
  const bool mayBeOutput = std::ranges::count(faint, true) == 0;
  std::unordered_set<const Node*> seen;
  Operands pending = {&start};
  for (size_t next = 0; next < pending.size(); ++next) {
    for (const Use& use : pending[next]->uses()) {
      if (use.node == nullptr && (!mayBeOutput || use.graph->owner() != nullptr)) return false;
      if (use.node == nullptr || use.node->is(Op::Shape) || !seen.insert(use.node).second) continue;
      if (seen.size() > kMaxValues || !hasOrdinaryConstants(*use.node)) return false;
      if (mixesChannels(*use.node, faint) || isNormalizing(*use.node)) continue;
      if (!passesOn(*use.node)) return false;
      for (size_t i = 0; i < use.node->outputCount(); ++i) pending.push_back(&use.node->output(i));
    }
  }
  return true;
}

/// Whether layers with ordinary weights make the value. A model's input may have features in units of 1e20.
bool comesFromLayers(const Value& start) {
  std::unordered_set<const Node*> seen;
  Operands pending = {&start};
  for (size_t next = 0; next < pending.size(); ++next) {
    const Value* value = pending[next];
    if (value == nullptr || value->constant() != nullptr || !isFloating(value->type())) continue;
    const Node* node = value->producer();
    if (!seen.insert(node).second) continue;
    if (node == nullptr || seen.size() > kMaxValues || !hasOrdinaryConstants(*node)) return false;
    if (hasTrait(*node, kDotProduct) || isNormalizing(*node)) continue;
    if (!passesOn(*node)) return false;
    std::ranges::copy(node->inputs(), std::back_inserter(pending));
  }
  return true;
}

/// In memory unless it is huge, so that a probe sees its dead channels.
Tensor withoutTinyNumbers(const Tensor& tensor) {
  constexpr size_t kHugeBytes = 16 << 20;
  const Tensor cleaned = Tensor::lazy(
      tensor.type(), tensor.shape(), {tensor}, [](std::span<const Tensor> inputs, std::span<std::byte> out) {
        std::ranges::replace_copy_if(inputs[0].values<float>(), reinterpret_cast<float*>(out.data()), isTiny, 0.0F);
      });
  return tensor.byteSize() < kHugeBytes ? cleaned.materialized() : cleaned;
}

Outcome zeroTinyWeights(WeightProbe& probe, const Node& node, Patch& patch) {
  const auto layer = WeightedLayer::of(&node);
  if (!layer || !((layer->bias() != nullptr && probe.finds(*layer->bias())) || probe.finds(layer->weight())))
    return noMatch();
  const Tensor weight = layer->weight().materialized();
  const std::vector<bool> faintOutputs = smallSlices(weight, layer->outputsAxis, kSmallest);
  const bool hasFaintOutput = std::ranges::count(faintOutputs, true) > 0;
  const bool hasFaintInput = layer->groups > 1
                                 ? hasFaintOutput
                                 : std::ranges::count(smallSlices(weight, layer->inputsAxis, kSmallest), true) > 0;
  if (std::ranges::count(faintOutputs, false) == 0 || !hasOrdinaryConstants(node) ||
      ((hasFaintInput || !node.is(Op::Conv)) && !comesFromLayers(node.input(0))) ||
      !drownsErrors(node.output(), faintOutputs))
    return miss(node, "it has tiny weights, but they may matter");
  Operands inputs = node.inputsWith(1, patch.constant(withoutTinyNumbers(layer->weight())));
  if (layer->bias() != nullptr) inputs[2] = &patch.constant(withoutTinyNumbers(*layer->bias()));
  return patch.replace(node, patch.addLike(node, inputs));
}

}  // namespace

Pass zeroTinyWeightsPass() {
  return {
      .name = "zero-tiny-weights",
      .description = "Sets weights below 1e-20 to zero where they cannot matter, since subnormal products are slow.",
      .phase = Phase::Speed,
      .changesRounding = true,
      .rules = {{"tiny-weights",
                 {Op::Conv, Op::ConvTranspose, Op::Gemm, Op::MatMul},
                 std::bind_front(zeroTinyWeights, WeightProbe(isTiny))}}};
}

}  // namespace onnxfold::speed
