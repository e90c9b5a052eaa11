#include "core/tensor/transform.h"
#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"

namespace onnxfold::fuse {
namespace {

/// What the fused node did not take. Constants among them are folded into it afterwards.
Outcome finish(Patch& patch, const Normalization& norm, const Value* result) {
  if (norm.scale != nullptr) result = &patch.add(Op::Mul, {result, norm.scale});
  if (norm.bias != nullptr) result = &patch.add(Op::Add, {result, norm.bias});
  return patch.replace(*norm.last, *result);
}

Outcome fuseInstanceNorm(const Normalization& norm, Patch& patch) {
  if (!norm.centered || norm.axes.size() < 2 || norm.axes.front() != 2) return noMatch();
  const Value& x = *norm.input;
  if (std::ssize(norm.axes) != *x.rank() - 2) return noMatch();
  if (!std::all_of(x.shape()->begin() + 2, x.shape()->end(),
                   [&](const Dim& size) { return patch.mayRequireNonZero(size); }))
    return miss(*norm.last, "it ends an InstanceNormalization, which crashes ONNX Runtime on an empty image");
  const Dims channels = {(*x.shape())[1]};
  const Value *ones = addFilled(patch, x.type(), channels, 1), *zeros = addFilled(patch, x.type(), channels, 0);
  if (ones == nullptr) return noMatch();
  return finish(patch, norm,
                &patch.add(Op::InstanceNormalization, {&x, ones, zeros}, NormParams{.epsilon = norm.epsilon}));
}

Outcome fuseLayerNorm(Normalization norm, Patch& patch) {
  const Node& root = *norm.last;
  const Op op = norm.centered ? Op::LayerNormalization : Op::RMSNormalization;
  if (!patch.allows(op)) return miss(root, patch.refusalOf(op));
  // The operator covers the last axes, so others are moved there and back.
  const Value& x = *norm.input;
  Ints perm = identityPerm(*x.rank());
  for (const int64_t axis : norm.axes) std::erase(perm, axis);
  const NormParams params{.axis = std::ssize(perm), .epsilon = norm.epsilon};
  perm.insert(perm.end(), norm.axes.begin(), norm.axes.end());

  takeScaleAndBias(norm);
  const Value* scale = norm.scale != nullptr ? asNormParameter(patch, *norm.scale, norm) : nullptr;
  if (scale != nullptr) norm.scale = nullptr;
  const Value* bias =
      norm.scale == nullptr && norm.bias != nullptr ? asNormParameter(patch, *norm.bias, norm) : nullptr;
  if (bias != nullptr) norm.bias = nullptr;
  if (scale == nullptr) scale = addFilled(patch, x.type(), permuted(*x.shape(), norm.axes), 1);
  if (scale == nullptr)
    return miss(root, cat("it ends a ", opType(op), " whose scale would be too large or of unknown size"));
  const Value& result = patch.add(op, {&addTranspose(patch, x, perm), scale, bias}, params);
  return finish(patch, norm, &addTranspose(patch, result, inverse(perm)));
}

/// Half-precision models widen around a normalization, which the operator does by itself.
Rule castsAroundNorm() {
  const Pattern x, wide = call({Op::LayerNormalization, Op::RMSNormalization}, {Cast(x).shared()});
  return fusion("casts-around-norm", Cast(wide), [=](const Match& match, Patch& patch) {
    const Node& norm = match.node(wide);
    const ElementType type = ElementType::Float16;
    if (match[x].type() != type || match.root().output().type() != type || norm.usesOutput(1) || norm.usesOutput(2))
      return noMatch();
    if (norm.output().type() != ElementType::Float || read<NormParams>(norm).stashType != ElementType::Float)
      return noMatch();
    Operands inputs = {&match[x]};
    for (size_t i = 1; norm.hasInput(i); ++i) {
      const Tensor* given = norm.constantInput(i);
      if (given == nullptr || converted(converted(*given, type), given->type()) != *given) return noMatch();
      inputs.push_back(&patch.constant(converted(*given, type)));
    }
    return patch.replace(match.root(), patch.addLike(norm, inputs).output());
  });
}

/// PyTorch's form: the groups become the channels of an InstanceNormalization.
Rule groupNorm() {
  const Pattern data = floats(), grouped = Reshape(data), scale = anyConstant(), bias = anyConstant();
  const Pattern norm = InstanceNormalization(grouped, scale, bias);
  return fusion("group-norm", Reshape(norm), [=](const Match& match, Patch& patch) {
    const Value& x = match[data];
    if (!sameShape(x.facts(), match.root().output().facts()) || x.rank() < 3) return noMatch();
    const int64_t channels = (*x.shape())[1].constant().value_or(INT64_MAX), groups = match[scale].constant()->size();
    if (channels > kMaxChannels || groups == 0 || channels % groups != 0 ||
        match[grouped].facts().dim(0) != (*x.shape())[0])
      return noMatch();
    // The operator of opset 18 is deprecated, and ONNX's checker refuses it.
    requireFeature(patch.opset(), Op::GroupNormalization, Feature::PerChannel);
    Operands inputs = {&x};
    for (const Pattern& parameter : {scale, bias}) {
      std::vector<double> numbers;
      for (const double number : match[parameter].constant()->toDoubles())
        numbers.insert(numbers.end(), channels / groups, number);
      inputs.push_back(&patch.constant(Tensor::ofDoubles(x.type(), {channels}, numbers)));
    }
    const NormParams params{.epsilon = read<NormParams>(match.node(norm)).epsilon, .groups = groups};
    return patch.replace(match.root(), patch.add(Op::GroupNormalization, inputs, params));
  });
}

}  // namespace

Pass fuseNormsPass() {
  return {
      .name = "fuse-norms",
      .description = "Finds LayerNormalization, RMSNormalization and InstanceNormalization where they are written out.",
      .phase = Phase::Fuse,
      .needs = Form::FusedOps,
      .changesRounding = true,
      .isChoice = true,
      .rules = {normRule("instance-norm", fuseInstanceNorm), normRule("layer-norm", fuseLayerNorm), castsAroundNorm()}};
}

Pass fuseGroupNormPass() {
  return {.name = "fuse-group-norm",
          .description =
              "Turns an InstanceNormalization between Reshapes into GroupNormalization, which ONNX Runtime "
              "runs more slowly.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .byDefault = false,
          .changesRounding = true,
          .isChoice = true,
          .rules = {groupNorm()}};
}

}  // namespace onnxfold::fuse
