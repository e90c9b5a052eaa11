// ONNX Runtime keeps images in blocks of channels (NCHWc) from one Conv to the next, and copies them out and back for
// each node that it has no blocked kernel for.
#include <algorithm>

#include "core/tensor/transform.h"
#include "passes/speed/cut_region.h"
#include "passes/speed/weighted_layer.h"

namespace onnxfold::speed {
namespace {

/// Whether a Conv makes it, maybe through a few elementwise nodes.
bool isBlocked(const Value& image, int steps = 3) {
  const Node* node = image.producer();
  if (node == nullptr || image.rank() != 4 || image.type() != ElementType::Float) return false;
  if (WeightedLayer::ofConv(node)) return true;
  return steps > 0 && isWellConditioned(*node) && node->inputCount() <= 3 &&
         std::ranges::any_of(node->allInputs(), [&](const Value* input) { return isBlocked(*input, steps - 1); });
}

Outcome meanAsPool(const Node& mean, Patch& patch) {
  const Value& image = mean.input(0);
  const auto params = isBlocked(image) ? tryRead<ReduceParams>(mean) : std::nullopt;
  if (!params || !params->keepDims || params->axes != Ints{2, 3} || !patch.mayRequireNonZero((*image.shape())[2]) ||
      !patch.mayRequireNonZero((*image.shape())[3]))
    return noMatch();
  return patch.replace(mean, patch.add(Op::GlobalAveragePool, {&image}));
}

/// Relu(x) - slope * Relu(-x), with depthwise Convs for the products.
Outcome preluAsConvs(const Node& prelu, Patch& patch) {
  const Value& x = prelu.input(0);
  const Tensor* slopes = isBlocked(x) && opsetHas(prelu, Feature::NumpyBroadcast) ? prelu.constantInput(1) : nullptr;
  if (slopes == nullptr || slopes->rank() < 3) return noMatch();
  const int64_t channels = slopes->size();
  if (slopes->dim(-3) != channels || x.facts().dim(1) != Dim(channels) || channels % 4 != 0) return noMatch();
  const Tensor minusOnes = Tensor::filled(ElementType::Float, {channels, 1, 1, 1}, -1);
  const auto scale = [&](const Value& value, Tensor factors) {
    const ConvParams params{.window = Window::ofKernel({1, 1}), .group = channels, .listsKernel = true};
    return &patch.add(Op::Conv, {&value, &patch.constant(std::move(factors))}, params);
  };
  const Value& below = patch.add(Op::Relu, {scale(x, minusOnes)});
  const Value* negative = scale(below, scaled(slopes->reshaped(minusOnes.shape()), minusOnes));
  return patch.replace(prelu, patch.add(Op::Add, {negative, &patch.add(Op::Relu, {&x})}));
}

Outcome splitConv(const Node& split, Patch& patch) {
  constexpr int64_t kBlock = 16;
  // That pass asks for the reverse.
  if (patch.options().turnsOn("merge-sibling-convs")) return noMatch();
  const Value& whole = split.input(0);
  const auto params = whole.soleUser() != nullptr && isBlocked(whole) ? tryRead<SplitParams>(split) : std::nullopt;
  const auto sizes = params && params->axis == 1 ? toNumbers(params->sizes) : std::nullopt;
  if (!sizes || sizes->size() > 4 ||
      std::ranges::any_of(*sizes, [](int64_t size) { return size == 0 || size % kBlock != 0; }))
    return noMatch();
  const CutRegion region(whole, 1, false);
  if (region.nodes().empty() || !region.cutsOnlyConstants()) return noMatch();
  for (int64_t i = 0, start = 0; i < std::ssize(*sizes); start += (*sizes)[i++]) {
    patch.rewire(split.output(i), region.build(patch, [&](const Value& value, int64_t axis) -> const Value& {
      return patch.constant(sliced(*value.constant(), axis, start, (*sizes)[i]));
    }));
  }
  return patch.done();
}

}  // namespace

Pass keepBlockedLayoutPass() {
  return {
      .name = "keep-blocked-layout",
      .description = "Writes a mean, a PRelu or a Split after a Conv with pools and Convs, which keep NCHWc layout.",
      .phase = Phase::Speed,
      .byDefault = false,
      .changesRounding = true,
      .rules = {{"mean-as-pool", {Op::ReduceMean}, meanAsPool},
                {"prelu-as-convs", {Op::PRelu}, preluAsConvs},
                {"split-conv", {Op::Split}, splitConv}}};
}

}  // namespace onnxfold::speed
