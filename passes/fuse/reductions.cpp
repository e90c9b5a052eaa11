#include "passes/fuse/fuse.h"

namespace onnxfold::fuse {
namespace {

/// The one axis that all reductions in the match go over and keep.
std::optional<int64_t> commonAxis(const Match& match) {
  std::optional<int64_t> axis;
  for (const Node* node : match.nodes()) {
    if (!hasTrait(*node, kReduction)) continue;
    const std::optional<ReduceParams> params = tryRead<ReduceParams>(*node);
    if (!params || !params->keepDims || params->axes.size() != 1 || axis.value_or(params->axes[0]) != params->axes[0])
      return std::nullopt;
    axis = params->axes[0];
  }
  return axis;
}

Rule softmaxRule(std::string_view name, Op op) {
  const Pattern x, shifted = Sub(x, ReduceMax(x)) | x, exp = Exp(shifted);
  const Pattern pattern = op == Op::Softmax ? Div(exp, ReduceSum(exp)) : Sub(shifted, Log(ReduceSum(exp)));
  return fusion(name, pattern, [=](const Match& match, Patch& patch) {
    const std::optional<int64_t> axis = commonAxis(match);
    if (!axis || !match[x].rank() || (!isFloatOrHalf(match[x].type()) && match[x].type() != ElementType::Double))
      return noMatch();
    return patch.replace(match.root(), patch.add(op, {&match[x]}, SoftmaxParams{*axis}));
  });
}

/// The end of most image classifiers.
Rule flattenedPool() {
  const Pattern x, pool = GlobalAveragePool(x);
  return fusion("flattened-pool", call({Op::Flatten, Op::Reshape, Op::Squeeze}, {pool}),
                [=](const Match& match, Patch& patch) {
                  if (readsDequantized(match.node(pool)) || match[x].rank() < 3) return noMatch();
                  const Dims& shape = *match[x].shape();
                  if (match.root().output().shape() != Dims{shape[0], shape[1]}) return noMatch();
                  ReduceParams params{.keepDims = false};
                  for (int64_t axis = 2; axis < std::ssize(shape); ++axis) params.axes.push_back(axis);
                  return patch.replace(match.root(), patch.add(Op::ReduceMean, {&match[x]}, params));
                });
}

Rule lpNorm() {
  const Pattern x, l2 = ReduceL2(x) | Sqrt(ReduceSumSquare(x) | ReduceSum(Polynomial(x, 0, 1)));
  const Pattern norm = l2 | ReduceL1(x) | ReduceSum(Abs(x));
  const Pattern guarded = Clip(norm) | call({Op::Max, Op::Add}, {norm, Pattern()});
  return fusion("lp-normalization", Div(x, guarded | norm), [=](const Match& match, Patch& patch) {
    const std::optional<int64_t> axis = commonAxis(match);
    if (!axis || match[x].type() != ElementType::Float) return noMatch();
    if (match.find(guarded) != nullptr)
      return miss(match.root(), "LpNormalization has no epsilon, so it would differ for short vectors");
    NodeDraft draft = patch.draft(Op::LpNormalization, {&match[x]});
    draft.attributes.setInt("axis", *axis).setInt("p", match.find(l2) != nullptr ? 2 : 1);
    return patch.replace(match.root(), patch.addNode(std::move(draft)));
  });
}

}  // namespace

Pass fuseReductionsPass() {
  return {.name = "fuse-reductions",
          .description = "Finds Softmax and LogSoftmax where they are written out, and a flattened global average.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .changesRounding = true,
          .rules = {softmaxRule("softmax", Op::Softmax), softmaxRule("log-softmax", Op::LogSoftmax), flattenedPool()}};
}

Pass fuseLpNormPass() {
  return {.name = "fuse-lp-norm",
          .description = "Finds LpNormalization, which gives 0 for a vector of zeros where the division gave NaN.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .byDefault = false,
          .changesRounding = true,
          .rules = {lpNorm()}};
}

}  // namespace onnxfold::fuse
