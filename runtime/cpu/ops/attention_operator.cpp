#include <cmath>

#include "runtime/cpu/ops/attention.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/plan/attention_operands.h"

namespace onnxfold::cpu {
namespace {

/// The keys or the values, with their KV cache, which is output `index`.
AttentionPlan::Stack addMemory(AttentionPlan& plan, const Node& node, size_t index, const Value* past, int64_t heads,
                               const Lowering& lowering) {
  const auto input = [&](const Value* value) -> AttentionPlan::Stack {
    if (!value) return {};
    const Operand operand = asItLies(*value, lowering);
    return {{plan.step.inputs, operand}, false, byHeads(operand.layout, heads)};
  };
  AttentionPlan::Stack fresh = input(&node.input(index));
  if (!past && !node.usesOutput(index)) return fresh;
  const Operand present = rowMajor(node.output(index));
  plan.appends.push_back({input(past), fresh, {{plan.step.outputs, present}, true, present.layout}});
  return plan.appends.back().present;
}

Step lowerAttention(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const AttentionOperands in(node);
  const Shape scores = in.scoresShape();
  const int64_t rank = *in.queries->rank(), few = in.params.keyValueHeads;
  AttentionPlan plan{.step = {.nodes = {&node}},
                     .scale = in.scale(),
                     .softcap = in.params.softcap,
                     .zeroesBlindQueries = node.is(Op::Attention)};
  const Operand queries = contiguousAlong(*in.queries, rank - 1, rowMajorOrder(rank), lowering);
  // The heads are usually joined next, which is then a view.
  const Operand result = rank == 4 ? inAxisOrder(node.output(), {0, 2, 1, 3}) : rowMajor(node.output());
  plan.queries = {{plan.step.inputs, queries}, false, byHeads(queries.layout, scores[1])};
  plan.result = {{plan.step.outputs, result}, true, byHeads(result.layout, scores[1])};
  plan.keys = addMemory(plan, node, 1, in.pastKeys, few, lowering);
  plan.values = addMemory(plan, node, 2, in.pastValues, few, lowering);
  for (Layout* view : {&plan.keys.view, &plan.values.view}) *view = sharedByHeads(*view, scores[1]);
  if (in.params.causal) plan.causalOffset = in.pastLength();
  if (in.mask) {
    const MaskKind kind = in.mask->type() == ElementType::Bool ? MaskKind::KeepTrue : MaskKind::Add;
    plan.addMask(*in.mask, scores, kind, -INFINITY, lowering);
  }
  return std::move(plan).finish(context);
}

}  // namespace

CpuOperator attentionOperator() {
  return {{Op::Attention, Op::MultiHeadAttention}, refuseAttentionOperator, lowerAttention};
}

}  // namespace onnxfold::cpu
