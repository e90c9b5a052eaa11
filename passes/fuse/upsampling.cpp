#include "core/ops/size_limits.h"
#include "passes/fuse/fuse.h"
#include "passes/match/permutation.h"
#include "passes/match/repetition.h"

namespace onnxfold::fuse {
namespace {

/// Whether the value comes from this Transpose through a few elementwise nodes, so that an opposite one will cancel.
bool comesFromTranspose(const Value* value, const Ints& perm) {
  constexpr int kFarthest = 4;
  for (int step = 0; step < kFarthest && value->producer() != nullptr; ++step) {
    const Node& node = *value->producer();
    if (!hasTrait(node, kElementwise)) return permOf(&node) == perm;
    value = &node.input(0);
  }
  return false;
}

Outcome fuseUpsampling(const Node& reshape, Patch& patch) {
  constexpr int64_t kLargestFactor = 64;
  if (reshape.output().rank() != 4 || !isFloatOrHalf(reshape.output().type())) return noMatch();
  const std::optional<Repetition> repetition = Repetition::endingAt(reshape);
  if (!repetition) return noMatch();
  // Height and width, with the channels before or after them. One repeated axis is rather the heads of attention.
  const Ints& factors = repetition->factors;
  if (factors[0] != 1 || factors[2] == 1 || (factors[1] == 1) == (factors[3] == 1)) return noMatch();
  const Ints channelsLast = {0, 2, 3, 1};
  if (factors[3] == 1 && !comesFromTranspose(repetition->source, channelsLast)) {
    return miss(reshape, "in NHWC, a Resize would be slower in ONNX Runtime");
  }
  ResizeParams params{.coordinates = ResizeParams::Coordinates::Asymmetric, .rounding = ResizeParams::Rounding::Floor};
  for (const int64_t factor : factors) {
    const Dim& size = (*repetition->source->shape())[params.scales.size()];
    if (factor > kLargestFactor || (factor != 1 && !scalesExactly(size, factor, *repetition->source))) return noMatch();
    params.scales.push_back(static_cast<float>(factor));
  }
  requireFeature(patch.opset(), Op::Resize, Feature::CoordinateModes);
  if (factors[1] == 1) return patch.replace(reshape, patch.add(Op::Resize, {repetition->source}, params));
  params.scales = permuted(params.scales, inverse(channelsLast));
  const Value& planes = addMergedTranspose(patch, *repetition->source, inverse(channelsLast));
  const Value& image = patch.add(Op::Resize, {&planes}, params);
  return patch.replace(reshape, addTranspose(patch, image, channelsLast));
}

}  // namespace

Pass fuseUpsamplingPass() {
  // It comes before the layout phase, which can push a Transpose through a Resize but not through its pieces.
  return {.name = "fuse-upsampling",
          .description = "Makes a nearest Resize of the nodes that repeat each pixel of an image.",
          .needs = Form::FusedOps,
          .rules = {{"nearest-upsampling", {Op::Reshape}, fuseUpsampling}}};
}

}  // namespace onnxfold::fuse
