#include <algorithm>
#include <unordered_set>

#include "passes/speed/weighted_layer.h"

namespace onnxfold::speed {
namespace {

/// A 1-D Conv is a matrix product of unfolded windows. With many filters the unfolding is a small part of that, and a
/// short signal does not repay the change of layout.
bool gainsAs2d(const Node& node) {
  constexpr int64_t kShort = 128, kManyFilters = 128;
  const auto layer = WeightedLayer::ofConv(&node);
  return layer && layer->weight().rank() == 3 && layer->weight().dim(2) > 1 && layer->inputChannels() % 4 == 0 &&
         layer->outputChannels() >= 4 &&
         (layer->groups == 1 ? layer->outputChannels() <= kManyFilters : layer->isDepthwise()) &&
         lastSize(node.output()).value_or(kShort) >= kShort;
}

bool isSignalwise(const Node& node) {
  const auto fits = [](const Value* input) { return input->rank() == 3 || (input->rank() && input->constant()); };
  return isWellConditioned(node) && node.output().rank() == 3 && std::ranges::all_of(node.allInputs(), fits) &&
         opsetHas(node, Op::Max, Feature::NumpyBroadcast);
}

/// [batch, channels, length] as [batch, channels, 1, length].
const Value& asImage(const Value& value, Patch& patch) {
  if (const Tensor* numbers = value.constant()) {
    Shape shape = numbers->shape();
    if (numbers->rank() < 2) return value;  // NOLINT(bugprone-return-const-ref-from-parameter): a graph owns it
    shape.insert(shape.end() - 1, 1);
    return patch.constant(numbers->reshaped(shape));
  }
  const Node* squeeze = value.producerIf(Op::Squeeze);
  if (squeeze != nullptr && tryRead<AxesParams>(*squeeze).value_or(AxesParams()).axes == Ints{2})
    return squeeze->input(0);
  return patch.add(Op::Unsqueeze, {&value}, AxesParams{{2}});
}

Outcome convert(const Node& node, Patch& patch) {
  Operands inputs = node.inputs();
  for (const Value*& input : inputs) input = input != nullptr ? &asImage(*input, patch) : nullptr;
  const Value* image = nullptr;
  if (node.is(Op::Conv)) {
    auto params = read<ConvParams>(node);
    Window& window = params.window;
    for (Ints* list : {&window.kernel, &window.strides, &window.dilations}) list->insert(list->begin(), 1);
    for (Ints* list : {&window.padsBegin, &window.padsEnd}) list->insert(list->begin(), 0);
    image = &patch.add(Op::Conv, inputs, params);
  } else {
    image = &patch.addLike(node, inputs).output();
  }
  return patch.replace(node, patch.add(Op::Squeeze, {image}, AxesParams{{2}}));
}

/// Converts the Convs and the elementwise nodes between them. Each skips the Squeeze after the one before it.
void convertSignals(const Graph& graph, Rewriter& rewriter) {
  std::unordered_set<const Node*> chosen;
  const auto isChosen = [&](const Value* input) { return chosen.contains(input->producer()); };
  for (const Node* node : graph.nodes()) {
    if (gainsAs2d(*node) ||
        (!chosen.empty() && isSignalwise(*node) && std::ranges::any_of(node->allInputs(), isChosen)))
      chosen.insert(node);
  }
  for (const Node* node : graph.nodes()) {
    if (chosen.contains(node))
      rewriter.attempt("conv1d-as-2d", *node, [&](Patch& patch) { return convert(*node, patch); });
  }
}

}  // namespace

Pass conv1dAs2dPass() {
  return {.name = "conv1d-as-2d",
          .description = "Runs 1-D Convs as 2-D ones of height 1, since only those have blocked kernels.",
          .phase = Phase::Speed,
          .byDefault = false,
          .changesRounding = true,
          .graphRule = convertSignals};
}

}  // namespace onnxfold::speed
