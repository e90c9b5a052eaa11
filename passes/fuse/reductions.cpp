#include "passes/fuse/fuse.h"
#include "passes/fuse/patterns.h"
#include "passes/match/quantization.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

/// The axis, if the value is this reduction of `source` over one axis, which it keeps.
std::optional<int64_t> reducedAxis(const Value& value, Op op, const Value& source) {
  const Node* node = value.producerIf(op);
  const auto params = node != nullptr && &node->input(0) == &source ? tryRead<ReduceParams>(*node) : std::nullopt;
  return params && params->keepDims && params->axes.size() == 1 ? std::optional(params->axes[0]) : std::nullopt;
}

Outcome replaceBySoftmax(const Node& root, Patch& patch, Op op, const Node& exp, const Value& sum) {
  const std::optional<int64_t> axis = reducedAxis(sum, Op::ReduceSum, exp.output());
  if (!axis || !hasTrait(root, kElementwise) || !root.output().rank()) return noMatch();
  const Value* x = &exp.input(0);
  const Node* shift = x->producerIf(Op::Sub);
  if (shift != nullptr && reducedAxis(shift->input(1), Op::ReduceMax, shift->input(0)) == axis &&
      ownsInnerValues(root, {&shift->input(0)})) {
    x = &shift->input(0);
  }
  if (!ownsInnerValues(root, {x}) || (!isFloatOrHalf(x->type()) && x->type() != ElementType::Double)) return noMatch();
  if (patch.opset() < 13 && *axis != *root.output().rank() - 1) {
    return miss(root, cat("it ends a ", opType(op), " on an inner axis, which needs --opset 13"));
  }
  return patch.replace(root, patch.add(op, {x}, SoftmaxParams{*axis}));
}

Outcome fuseSoftmax(const Node& div, Patch& patch) {
  const Node* exp = div.input(0).producerIf(Op::Exp);
  return exp != nullptr ? replaceBySoftmax(div, patch, Op::Softmax, *exp, div.input(1)) : noMatch();
}

Outcome fuseLogSoftmax(const Node& sub, Patch& patch) {
  const Node* log = sub.input(1).producerIf(Op::Log);
  const Node* sum = log != nullptr ? log->input(0).producerIf(Op::ReduceSum) : nullptr;
  const Node* exp = sum != nullptr ? sum->input(0).producerIf(Op::Exp) : nullptr;
  if (exp == nullptr || &exp->input(0) != &sub.input(0)) return noMatch();
  return replaceBySoftmax(sub, patch, Op::LogSoftmax, *exp, sum->output());
}

/// The end of most image classifiers.
Outcome fuseFlattenedPool(const Node& flatten, Patch& patch) {
  const Node* pool = soleProducer(flatten.input(0), Op::GlobalAveragePool);
  if (pool == nullptr || readsDequantized(*pool) || pool->input(0).rank() < 3) return noMatch();
  const Dims& shape = *pool->input(0).shape();
  if (flatten.output().shape() != Dims{shape[0], shape[1]}) return noMatch();
  ReduceParams params{.keepDims = false};
  for (int64_t axis = 2; axis < std::ssize(shape); ++axis) params.axes.push_back(axis);
  return patch.replace(flatten, patch.add(Op::ReduceMean, {&pool->input(0)}, params));
}

}  // namespace
}  // namespace fuse

Pass fuseReductionsPass() {
  return {.name = "fuse-reductions",
          .description = "Finds Softmax and LogSoftmax where they are written out, and a flattened global average.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .changesRounding = true,
          .rules = {{"softmax", {Op::Div}, fuse::fuseSoftmax},
                    {"log-softmax", {Op::Sub}, fuse::fuseLogSoftmax},
                    {"flattened-pool", {Op::Flatten, Op::Reshape, Op::Squeeze}, fuse::fuseFlattenedPool}}};
}

}  // namespace onnxfold
