#include <algorithm>

#include "core/base/checked.h"
#include "core/tensor/transform.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

/// What the fused node did not take. Constants among them are folded into it afterwards.
Outcome finish(Patch& patch, const Normalization& norm, const Value* result) {
  if (norm.scale != nullptr) result = &patch.add(Op::Mul, {result, norm.scale});
  if (norm.bias != nullptr) result = &patch.add(Op::Add, {result, norm.bias});
  return patch.replace(*norm.last, *result);
}

Outcome fuseInstanceNorm(const Node& root, Patch& patch) {
  const std::optional<Normalization> norm = matchNormalization(root);
  if (!norm || !norm->centered || norm->axes.size() < 2 || norm->axes.front() != 2) return noMatch();
  const Value& x = *norm->input;
  if (std::ssize(norm->axes) != *x.rank() - 2) return noMatch();
  if (!std::all_of(x.shape()->begin() + 2, x.shape()->end(),
                   [&](const Dim& size) { return patch.mayRequireNonZero(size); }))
    return miss(root, "it ends an InstanceNormalization, which crashes ONNX Runtime on an empty image");
  const Dims channels = {(*x.shape())[1]};
  const Value *ones = addFilled(patch, x.type(), channels, 1), *zeros = addFilled(patch, x.type(), channels, 0);
  if (ones == nullptr) return noMatch();
  return finish(patch, *norm,
                &patch.add(Op::InstanceNormalization, {&x, ones, zeros}, NormParams{.epsilon = norm->epsilon}));
}

Outcome fuseLayerNorm(const Node& root, Patch& patch) {
  std::optional<Normalization> norm = matchNormalization(root);
  if (!norm) return noMatch();
  const Op op = norm->centered ? Op::LayerNormalization : Op::RMSNormalization;
  if (!patch.allows(op)) return miss(root, cat("it ends a ", opType(op), ", which needs --opset ", firstOpset(op)));
  // The operator covers the last axes, so others are moved there and back.
  const Value& x = *norm->input;
  Ints perm = identityPerm(*x.rank());
  for (const int64_t axis : norm->axes) std::erase(perm, axis);
  const NormParams params{.axis = std::ssize(perm), .epsilon = norm->epsilon};
  perm.insert(perm.end(), norm->axes.begin(), norm->axes.end());

  takeScaleAndBias(*norm);
  const Value* scale = norm->scale != nullptr ? asNormParameter(patch, *norm->scale, *norm) : nullptr;
  if (scale != nullptr) norm->scale = nullptr;
  const Value* bias =
      norm->scale == nullptr && norm->bias != nullptr ? asNormParameter(patch, *norm->bias, *norm) : nullptr;
  if (bias != nullptr) norm->bias = nullptr;
  if (scale == nullptr) scale = addFilled(patch, x.type(), permuted(*x.shape(), norm->axes), 1);
  if (scale == nullptr)
    return miss(root, cat("it ends a ", opType(op), " whose scale would be too large or of unknown size"));
  const Value& result = patch.add(op, {&addTranspose(patch, x, perm), scale, bias}, params);
  return finish(patch, *norm, &addTranspose(patch, result, inverse(perm)));
}

/// Half-precision models widen around a normalization, which the operator does by itself.
Outcome dropCastsAroundNorm(const Node& narrow, Patch& patch) {
  const Node* norm = narrow.input(0).producer();
  if (norm == nullptr || (!norm->is(Op::LayerNormalization) && !norm->is(Op::RMSNormalization))) return noMatch();
  const Node* widen = norm->input(0).producerIf(Op::Cast);
  const ElementType type = ElementType::Float16;
  if (widen == nullptr || widen->input(0).type() != type || narrow.output().type() != type) return noMatch();
  if (norm->output().soleUser() == nullptr || norm->usesOutput(1) || norm->usesOutput(2)) return noMatch();
  if (norm->output().type() != ElementType::Float || read<NormParams>(*norm).stashType != ElementType::Float)
    return noMatch();
  Operands inputs = {&widen->input(0)};
  for (size_t i = 1; norm->hasInput(i); ++i) {
    const Tensor* wide = norm->constantInput(i);
    if (wide == nullptr || converted(converted(*wide, type), wide->type()) != *wide) return noMatch();
    inputs.push_back(&patch.constant(converted(*wide, type)));
  }
  return patch.replace(narrow, patch.addLike(*norm, inputs).output());
}

/// PyTorch's form: the groups become the channels of an InstanceNormalization.
Outcome fuseGroupNorm(const Node& root, Patch& patch) {
  const Node* norm = soleProducer(root.input(0), Op::InstanceNormalization);
  const Node* grouping = norm != nullptr ? soleProducer(norm->input(0), Op::Reshape) : nullptr;
  if (grouping == nullptr || norm->constantInput(1) == nullptr || norm->constantInput(2) == nullptr) return noMatch();
  const Value& x = grouping->input(0);
  if (!sameShape(x.facts(), root.output().facts()) || x.rank() < 3 || !isFloatOrHalf(x.type())) return noMatch();
  const std::optional<int64_t> channels = (*x.shape())[1].constant();
  const int64_t groups = norm->constantInput(1)->size();
  if (!channels || *channels > kMaxChannels || groups == 0 || *channels % groups != 0 ||
      norm->input(0).facts().dim(0) != (*x.shape())[0])
    return noMatch();
  // The operator of opset 18 is deprecated, and ONNX's checker refuses it.
  if (patch.opset() < 21) return miss(root, "it ends a GroupNormalization, which needs --opset 21");
  Operands inputs = {&x};
  for (const size_t index : {1, 2}) {
    std::vector<double> numbers;
    for (const double number : norm->constantInput(index)->toDoubles())
      numbers.insert(numbers.end(), *channels / groups, number);
    inputs.push_back(&patch.constant(Tensor::ofDoubles(x.type(), {*channels}, numbers)));
  }
  const NormParams params{.epsilon = read<NormParams>(*norm).epsilon, .groups = groups};
  return patch.replace(root, patch.add(Op::GroupNormalization, inputs, params));
}

}  // namespace
}  // namespace fuse

Pass fuseNormsPass() {
  return {
      .name = "fuse-norms",
      .description = "Finds LayerNormalization, RMSNormalization and InstanceNormalization where they are written out.",
      .phase = Phase::Fuse,
      .targets = kForFusingTargets,
      .changesRounding = true,
      .rules = {{"instance-norm", {Op::Div, Op::Mul, Op::Add}, fuse::fuseInstanceNorm},
                {"layer-norm", {Op::Div, Op::Mul, Op::Add}, fuse::fuseLayerNorm},
                {"casts-around-norm", {Op::Cast}, fuse::dropCastsAroundNorm}}};
}

Pass fuseGroupNormPass() {
  return {.name = "fuse-group-norm",
          .description =
              "Turns an InstanceNormalization between Reshapes into GroupNormalization, which ONNX Runtime "
              "runs more slowly.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .byDefault = false,
          .changesRounding = true,
          .rules = {{"group-norm", {Op::Reshape}, fuse::fuseGroupNorm}}};
}

}  // namespace onnxfold
