#include "runtime/plan/attention_pattern.h"

#include "runtime/cpu/ops/attention.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// With fewer queries, and keys or values that the thin kernel cannot read, two plain products are faster.
constexpr int64_t kMinQueries = 6;

Step lowerPattern(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const std::optional<AttentionPattern> pattern = matchAttention(node, lowering);
  if (!pattern) return matMulOperator().lower(node, lowering, context);
  AttentionPlan plan{.step = {.nodes = {&node}}, .scale = pattern->scale};
  const int64_t rank = *pattern->queries->rank();
  const Operand queries = contiguousAlong(*pattern->queries, rank - 1, rowMajorOrder(rank), lowering);
  const Operand keys = asItLies(*pattern->keys, lowering), values = asItLies(node.input(1), lowering);
  const Operand result = inAxisOrder(node.output(), attentionResultOrder(node.output()));
  plan.queries = {{plan.step.inputs, queries}, false, pattern->stackOfQueries(queries.layout)};
  plan.keys = {{plan.step.inputs, keys}, false, pattern->stackOfKeys(keys.layout)};
  plan.values = {{plan.step.inputs, values}, false, pattern->stackOfValues(values.layout)};
  plan.result = {{plan.step.outputs, result}, true, pattern->stackOfRows(result.layout)};
  for (const AttentionPattern::Mask& mask : pattern->masks) {
    plan.addMask(*mask.value, mask.scores, mask.kind, mask.fill, lowering);
    plan.masks.back().stack.view = pattern->stackOfRows(plan.masks.back().stack.view);
  }
  const bool suitsThin = plan.keys.view.strides.back() == 1 && plan.values.view.strides.back() == 1;
  if (pattern->rows < kMinQueries && !suitsThin) return matMulOperator().lower(node, lowering, context);
  return std::move(plan).finish(context);
}

}  // namespace

CpuOperator attentionPatternOperator() { return {{Op::MatMul}, matMulOperator().validate, lowerPattern}; }

}  // namespace onnxfold::cpu
