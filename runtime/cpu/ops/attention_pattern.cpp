#include "runtime/plan/attention_pattern.h"

#include "runtime/cpu/ops/attention.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// With fewer queries most lanes are idle, and two plain products are faster.
constexpr int64_t kMinQueries = 6;

/// The operand's matrices, one for each of those of `product`.
AttentionPlan::Stack stackFor(Step& step, const Operand& operand, const Node& product) {
  Shape shape = shapeOf(product.output());
  std::copy_n(operand.layout.shape.end() - 2, 2, shape.end() - 2);
  return {{step.inputs, operand}, false, operand.layout.broadcastTo(shape)};
}

std::string validatePattern(const Node& node) {
  const Shape weights = shapeOf(node.input(0));
  const bool isTall = weights.size() >= 2 && weights[weights.size() - 2] >= kMinQueries;
  return isTall ? matMulOperator().validate(node) : "it has few rows";
}

Step lowerPattern(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const std::optional<AttentionPattern> pattern = matchAttention(node, lowering);
  if (!pattern) return matMulOperator().lower(node, lowering, context);
  AttentionPlan plan{.step = {.nodes = {&node}}, .scale = pattern->scale};
  const Node& product = *pattern->product;
  const Value &queries = *pattern->queries, &keys = *pattern->keys;
  plan.queries = stackFor(
      plan.step, contiguousAlong(queries, *queries.rank() - 1, rowMajorOrder(*queries.rank()), lowering), product);
  plan.keys = stackFor(plan.step, asItLies(keys, lowering), product);
  for (Ints* list : {&plan.keys.view.shape, &plan.keys.view.strides}) std::iter_swap(list->end() - 2, list->end() - 1);
  plan.values = stackFor(plan.step, asItLies(node.input(1), lowering), node);
  const Operand result = inAxisOrder(node.output(), attentionResultOrder(node.output()));
  plan.result = {{plan.step.outputs, result}, true, result.layout};
  for (const AttentionPattern::Mask& mask : pattern->masks)
    plan.addMask(*mask.value, mask.scores, mask.kind, mask.fill, lowering);
  return std::move(plan).finish(context);
}

}  // namespace

CpuOperator attentionPatternOperator() { return {{Op::MatMul}, validatePattern, lowerPattern}; }

}  // namespace onnxfold::cpu
