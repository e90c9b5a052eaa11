#include <algorithm>

#include "core/tensor/transform.h"
#include "passes/fuse/fuse.h"

namespace onnxfold::fuse {
namespace {

/// `rewrite` gets an input that is kept where it is positive, and elsewhere multiplied by sign * slope.
Rule rectifierRule(std::string_view name, Outcome (*rewrite)(const Node& root, const Value& x, const Value& slope,
                                                             double sign, Patch& patch)) {
  const Pattern x = floats(), slope = anyConstant();
  const Pattern positive = call({Op::Greater, Op::GreaterOrEqual}, {x, 0}) | call({Op::Less, Op::LessOrEqual}, {0, x});
  const Pattern negative = call({Op::Less, Op::LessOrEqual}, {x, 0}) | call({Op::Greater, Op::GreaterOrEqual}, {0, x});
  const Pattern leak = Mul(x, slope), mirrored = Mul(Relu(Linear(x, -1, 0)), slope);
  const Pattern pattern = Max(leak, x) | Where(positive, x, leak) | Where(negative, leak, x) |
                          call({Op::Add, Op::Sub}, {Relu(x), mirrored});
  return fusion(name, pattern, [=](const Match& match, Patch& patch) {
    const auto isBelowInput = [](double number) { return number > 0 && number <= 1; };
    if (!broadcastsInto(match[slope], match[x])) return noMatch();
    if (match.root().is(Op::Max) && !std::ranges::all_of(match[slope].constant()->toDoubles(), isBelowInput))
      return noMatch();
    return rewrite(match.root(), match[x], match[slope], match.root().is(Op::Add) ? -1 : 1, patch);
  });
}

Outcome fuseLeakyRelu(const Node& root, const Value& x, const Value& slope, double sign, Patch& patch) {
  if (!scalarOf(slope)) return noMatch();
  return patch.replace(root, patch.add(Op::LeakyRelu, {&x}, ActivationParams{Op::LeakyRelu, sign * *scalarOf(slope)}));
}

Outcome fusePRelu(const Node& root, const Value& x, const Value& slope, double sign, Patch& patch) {
  if (!opsetHas(patch, Op::PRelu, Feature::NumpyBroadcast) || (sign < 0 && !mayRewriteConstant(slope)))
    return noMatch();
  const Value& factor =
      sign > 0 ? slope : patch.constant(scaled(*slope.constant(), Tensor::scalar(ElementType::Float, -1)));
  return patch.replace(root, patch.add(Op::PRelu, {&x, &factor}));
}

}  // namespace

Pass fuseLeakyReluPass() {
  return {.name = "fuse-leaky-relu",
          .description = "Finds LeakyRelu where it is written with Max, Where or two Relus.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .rules = {rectifierRule("leaky-relu", fuseLeakyRelu)}};
}

Pass fusePReluPass() {
  return {
      .name = "fuse-prelu",
      .description = "Turns a written-out rectifier with many slopes into PRelu, which ONNX Runtime runs more slowly.",
      .phase = Phase::Fuse,
      .needs = Form::FusedOps,
      .byDefault = false,
      .isChoice = true,
      .rules = {rectifierRule("prelu", fusePRelu)}};
}

}  // namespace onnxfold::fuse
