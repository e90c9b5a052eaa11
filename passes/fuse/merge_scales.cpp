#include <algorithm>
#include <cmath>

#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"
#include "passes/simplify/weights/layer.h"

namespace onnxfold::fuse {
namespace {

using namespace weights;

/// Runtimes find a written-out Gelu or LayerNormalization and run it as one kernel, but only if it is whole.
bool completesFusablePattern(const AffineNode& step) {
  if (endsGelu(*step.node)) return true;
  const std::optional<AffineNode> earlier = AffineNode::of(step.input->producer());
  const Node* core = (earlier ? earlier->input : step.input)->producer();
  return core != nullptr && core->is(Op::Div) && endsNormOfLastAxis(*core);
}

Outcome affineIntoNextLayers(const Node& root, Patch& patch) {
  std::optional<AffineNode> step = AffineNode::of(&root);
  if (!step) return noMatch();
  const std::optional<Ints> perm = permOf(root.output().soleUser());
  const Value& value = perm ? root.output().soleUser()->output() : root.output();
  if (perm && step->affine.axis) step->affine.axis = inverse(*perm)[*step->affine.axis];
  std::vector<Layer> layers;
  for (const Node* user : fewUsers(value)) {
    const std::optional<Layer> layer = Layer::of(user);
    if (!layer || user->constantInput(1) == nullptr || user->inputIf(2) == &value) return noMatch();
    layers.push_back(*layer);
  }
  if (layers.empty() || completesFusablePattern(*step)) return noMatch();
  for (Layer& layer : layers) {
    const std::string refusal = layer.prepend(step->affine);
    if (!refusal.empty()) return miss(root, cat("it cannot go into ", layer.node().describe(), ": ", refusal));
  }
  const Value& data = perm ? addTranspose(patch, *step->input, *perm) : *step->input;
  for (const Layer& layer : layers) patch.rewire(layer.node().output(), layer.build(patch, data));
  return patch.done();
}

const Value& addBatchNorm(Patch& patch, const Value& input, Affine affine) {
  const BatchNormParams params;
  const Shape shape = {static_cast<int64_t>(affine.size())};
  const ElementType type = input.type();
  for (double& scale : affine.scale) scale *= std::sqrt(1.0 + params.epsilon);
  return patch.add(Op::BatchNormalization,
                   {&input, &patch.constant(Tensor::ofDoubles(type, shape, affine.scale)),
                    &patch.constant(Tensor::ofDoubles(type, shape, affine.shift)),
                    &patch.constant(Tensor::filled(type, shape, 0)), &patch.constant(Tensor::filled(type, shape, 1))},
                   params);
}

bool keepsDigits(const Affine& affine, ElementType type) {
  const double smallest = type == ElementType::Float16 ? 0x1p-14 : 0x1p-126;
  const auto isTiny = [&](double scale) { return scale != 0 && std::abs(scale) < smallest; };
  return fitsIn(affine.scale, type) && fitsIn(affine.shift, type) &&
         std::none_of(affine.scale.begin(), affine.scale.end(), isTiny);
}

Outcome mergeAffineChain(const Node& root, Patch& patch) {
  constexpr int kLongestChain = 4;
  std::optional<AffineNode> chain = AffineNode::of(&root);
  if (!chain || !opsetHas(patch, Op::Mul, Feature::NumpyBroadcast)) return noMatch();
  const ElementType type = root.output().type();
  bool hasBatchNorm = root.is(Op::BatchNormalization);
  for (int length = 2; length <= kLongestChain && chain->input->soleUser() != nullptr; ++length) {
    const std::optional<AffineNode> earlier = AffineNode::of(chain->input->producer());
    const std::optional<Affine> affine = earlier ? earlier->affine.then(chain->affine, type) : std::nullopt;
    if (!affine || endsGelu(*earlier->node)) break;
    chain = {&root, earlier->input, *affine};
    const Value& input = *chain->input;
    if (!keepsDigits(*affine, type)) break;
    hasBatchNorm = hasBatchNorm || earlier->node->is(Op::BatchNormalization);
    const bool mayAddBatchNorm = type == ElementType::Float && input.rank() >= 3 &&
                                 opsetHas(patch, Op::BatchNormalization, Feature::PerChannel) &&
                                 patch.target().prefers(Form::FusedOps);
    if (affine->scales() && affine->shifts()) {
      if (affine->axis == 1 && (hasBatchNorm || mayAddBatchNorm)) {
        return patch.replace(root, addBatchNorm(patch, input, *affine));
      }
      if (length == 2) continue;
    }
    const Value* result = &input;
    if (affine->scales())
      result = &patch.add(Op::Mul, {result, &constantAlong(patch, affine->scale, input, affine->axis)});
    if (affine->shifts())
      result = &patch.add(Op::Add, {result, &constantAlong(patch, affine->shift, input, affine->axis)});
    return patch.replace(root, *result);
  }
  return noMatch();
}

}  // namespace

Pass mergeScalesPass() {
  return {.name = "merge-scales",
          .description = "Folds constant scales and shifts into the weights after them, and merges chains of them.",
          .phase = Phase::Fuse,
          .changesRounding = true,
          .rules = {{"affine-into-next-layers", affineOps(), affineIntoNextLayers},
                    {"affine-chain", affineOps(), mergeAffineChain}}};
}

}  // namespace onnxfold::fuse
