#include "passes/speed/weighted_layer.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/transform.h"

namespace onnxfold::speed {

std::optional<WeightedLayer> WeightedLayer::of(const Node* node) {
  const Tensor* weight = node != nullptr && hasTrait(*node, kDotProduct) ? node->constantInput(1) : nullptr;
  if (weight == nullptr || weight->type() != ElementType::Float || weight->size() == 0 || !node->input(0).rank() ||
      !node->output().rank() || (node->hasInput(2) && node->constantInput(2) == nullptr))
    return std::nullopt;
  if (node->is(Op::Conv)) return WeightedLayer{node, 1, 0, node->attributes().getInt("group", 1)};
  if (node->is(Op::ConvTranspose)) return WeightedLayer{node, 0, 1, node->attributes().getInt("group", 1)};
  if ((!node->is(Op::MatMul) && !node->is(Op::Gemm)) || weight->rank() != 2) return std::nullopt;
  const auto params = read<GemmParams>(*node);
  if (params.transA) return std::nullopt;
  return params.transB ? WeightedLayer{node, 1, 0} : WeightedLayer{node, 0, 1};
}

std::optional<WeightedLayer> WeightedLayer::ofConv(const Node* node) {
  return node != nullptr && node->is(Op::Conv) ? of(node) : std::nullopt;
}

std::vector<bool> smallSlices(const Tensor& floats, int64_t axis, float limit) {
  const Tensor held = floats.materialized();
  const std::span<const float> numbers = held.values<float>();
  const int64_t count = floats.dim(axis), run = denseStrides(floats.shape())[axis];
  std::vector<bool> small(count, true);
  int64_t left = count;
  for (int64_t start = 0; start < floats.size() && left > 0; start += run) {
    const int64_t index = start / run % count;
    const auto isSmall = [&](float number) { return std::abs(number) <= limit; };
    if (!small[index] || std::ranges::all_of(numbers.subspan(start, run), isSmall)) continue;
    small[index] = false;
    --left;
  }
  return small;
}

bool resamplesImage(const Node& node) {
  if (node.outputCount() != 1 || node.output().rank() < 3 || node.output().type() != ElementType::Float) return false;
  if (node.is(Op::ReduceMean) || node.is(Op::ReduceMax)) {
    const auto params = tryRead<ReduceParams>(node);
    return params && params->keepDims && !params->axes.empty() && params->axes.front() > 1;
  }
  if (node.is(Op::Resize) || node.is(Op::Upsample)) {
    const auto params = tryRead<ResizeParams>(node);
    return params && params->sizes.empty() && params->roi.empty() && params->scales.size() > 2 &&
           params->scales[0] == 1 && params->scales[1] == 1;
  }
  return hasTrait(node, kPool) || hasTrait(node, kGlobalPool);
}

bool isWellConditioned(const Node& node) {
  return (hasTrait(node, kWellConditioned) && hasTrait(node, kElementwise)) || scaling(node);
}

}  // namespace onnxfold::speed
