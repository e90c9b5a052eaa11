#include "passes/fuse/fuse.h"
#include "passes/match/repetition.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

Outcome fuseUpsampling(const Node& reshape, Patch& patch) {
  constexpr int64_t kLargestFactor = 64;
  if (reshape.output().rank() != 4 || !isFloatOrHalf(reshape.output().type())) return noMatch();
  const std::optional<Repetition> repetition = Repetition::endingAt(reshape);
  if (!repetition) return noMatch();
  // Height and width, with the channels before or after them. One repeated axis is rather the heads of attention.
  const Ints& factors = repetition->factors;
  if (factors[0] != 1 || factors[2] == 1 || (factors[1] == 1) == (factors[3] == 1)) return noMatch();
  ResizeParams params{.coordinates = ResizeParams::Coordinates::Asymmetric, .rounding = ResizeParams::Rounding::Floor};
  for (const int64_t factor : factors) {
    if (factor > kLargestFactor) return noMatch();
    params.scales.push_back(static_cast<float>(factor));
  }
  if (patch.opset() < 11) return miss(reshape, "it ends a Resize, which needs --opset 11");
  return patch.replace(reshape, patch.add(Op::Resize, {repetition->source}, params));
}

}  // namespace
}  // namespace fuse

Pass fuseUpsamplingPass() {
  // It comes before the layout phase, which can push a Transpose through a Resize but not through its pieces.
  return {.name = "fuse-upsampling",
          .description = "Makes a nearest Resize of the nodes that repeat each pixel of an image.",
          .targets = kForFusingTargets,
          .rules = {{"nearest-upsampling", {Op::Reshape}, fuse::fuseUpsampling}}};
}

}  // namespace onnxfold
