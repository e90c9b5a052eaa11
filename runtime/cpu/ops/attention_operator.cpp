#include <cmath>

#include "core/ops/microsoft_params.h"
#include "core/ops/nn_params.h"
#include "runtime/cpu/ops/attention.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// The inputs of the standard Attention.
enum Input : size_t { Queries, Keys, Values, Mask, PastKeys, PastValues, KeyLengths };

/// MultiHeadAttention has a bias and a mask of padding before its mask.
const Value* inputOf(const Node& node, size_t index) {
  return node.inputIf(node.is(Op::MultiHeadAttention) && index >= Mask ? index + 2 : index);
}

AttentionParams paramsOf(const Node& node) {
  if (node.is(Op::Attention)) return read<AttentionParams>(node);
  const auto params = read<MsAttentionParams>(node);
  // A single query sees all keys.
  return {params.scale, params.causal && node.input(Queries).facts().dim(1) != Dim(1), params.heads, params.heads};
}

/// Each head of the keys or values serves several neighbouring heads of the queries.
AttentionPlan::Stack sharedBy(AttentionPlan::Stack stack, int64_t queryHeads) {
  Layout& view = stack.view;
  view.shape.insert(view.shape.begin() + 2, queryHeads / view.shape[1]);
  view.strides.insert(view.strides.begin() + 2, 0);
  return stack;
}

Shape headShape(const Value& value, int64_t heads) { return byHeads(rowMajor(value).layout, heads).shape; }

int64_t pastLength(const Node& node) { return inputOf(node, PastKeys) ? shapeOf(*inputOf(node, PastKeys))[2] : 0; }

Shape scoresShape(const Node& node, const AttentionParams& params) {
  Shape shape = headShape(node.input(Queries), params.queryHeads);
  shape[3] = pastLength(node) + headShape(node.input(Keys), params.keyValueHeads)[2];
  return shape;
}

bool shapesFit(const Node& node, const AttentionParams& params) {
  for (size_t index : {Queries, Keys, Values}) {
    const Value& value = node.input(index);
    const int64_t heads = index == Queries ? params.queryHeads : params.keyValueHeads;
    if (value.rank() != node.input(Queries).rank() || !splitsIntoHeads(value, heads)) return false;
  }
  const Shape q = headShape(node.input(Queries), params.queryHeads);
  Shape k = headShape(node.input(Keys), params.keyValueHeads), v = headShape(node.input(Values), params.keyValueHeads);
  if (q[0] != k[0] || q[1] % k[1] != 0 || q[3] != k[3] || !std::equal(k.begin(), k.end() - 1, v.begin())) return false;
  if (!inputOf(node, PastKeys) || !inputOf(node, PastValues))
    return !inputOf(node, PastKeys) && !inputOf(node, PastValues);
  if (inputOf(node, PastKeys)->rank() != 4) return false;
  k[2] = v[2] = pastLength(node);
  return shapeOf(*inputOf(node, PastKeys)) == k && shapeOf(*inputOf(node, PastValues)) == v;
}

/// A mask with fewer keys is padded, not broadcast.
bool maskFits(const Value& mask, const Shape& scores) {
  const Shape shape = shapeOf(mask);
  const auto broadcasts = [](int64_t own, int64_t full) { return own == 1 || own == full; };
  return (holdsFloats(mask) || mask.type() == ElementType::Bool) && !shape.empty() && shape.size() <= scores.size() &&
         shape.back() == scores.back() && std::equal(shape.rbegin(), shape.rend(), scores.rbegin(), broadcasts);
}

std::string validateAttention(const Node& node) {
  if (node.is(Op::MultiHeadAttention)) {
    const auto own = read<MsAttentionParams>(node);
    const bool isPlain = node.input(Queries).rank() == 3 && node.hasInput(Values) && !node.hasInput(3) &&
                         !node.hasInput(4) && !node.hasInput(9);
    if (!isPlain || own.rotates || own.sharesCache)
      return "it has packed inputs, a bias, a mask of padding or a shared cache";
  }
  const AttentionParams params = paramsOf(node);
  for (size_t index : {Queries, Keys, Values, PastKeys, PastValues}) {
    if (inputOf(node, index) && !holdsFloats(*inputOf(node, index))) return "its data is not float";
  }
  if (inputOf(node, KeyLengths) || node.usesOutput(3)) return "it takes key lengths or gives its scores";
  if (params.hasWindow()) return "it has a sliding window";
  if (params.softmaxPrecision != ElementType::Undefined && params.softmaxPrecision != ElementType::Float) {
    return "its softmax is not in float";
  }
  if (inputOf(node, PastKeys) && node.outputCount() < 3) return "it has a past but no present";
  if (!shapesFit(node, params)) return "its shapes do not fit";
  return !inputOf(node, Mask) || maskFits(*inputOf(node, Mask), scoresShape(node, params)) ? ""
                                                                                           : "its mask does not fit";
}

/// The keys or the values, with their KV cache.
AttentionPlan::Stack addMemory(AttentionPlan& plan, const Node& node, size_t index, int64_t heads,
                               const Lowering& lowering) {
  const auto input = [&](size_t which) -> AttentionPlan::Stack {
    if (!inputOf(node, which)) return {};
    const Operand operand = asItLies(*inputOf(node, which), lowering);
    return {{plan.step.inputs, operand}, false, byHeads(operand.layout, heads)};
  };
  AttentionPlan::Stack fresh = input(index);
  const size_t past = index == Keys ? PastKeys : PastValues;
  if (!inputOf(node, past) && !node.usesOutput(index)) return fresh;
  const Operand present = rowMajor(node.output(index));
  plan.appends.push_back({input(past), fresh, {{plan.step.outputs, present}, true, present.layout}});
  return plan.appends.back().present;
}

Step lowerAttention(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const AttentionParams params = paramsOf(node);
  const Shape scores = scoresShape(node, params);
  const int64_t rank = *node.input(Queries).rank();
  AttentionPlan plan{
      .step = {.nodes = {&node}}, .softcap = params.softcap, .zeroesBlindQueries = node.is(Op::Attention)};
  const Operand queries = contiguousAlong(node.input(Queries), rank - 1, rowMajorOrder(rank), lowering);
  // The heads are usually joined next, which is then a view.
  const Operand result = rank == 4 ? inAxisOrder(node.output(), {0, 2, 1, 3}) : rowMajor(node.output());
  plan.queries = {{plan.step.inputs, queries}, false, byHeads(queries.layout, scores[1])};
  plan.result = {{plan.step.outputs, result}, true, byHeads(result.layout, scores[1])};
  plan.keys = sharedBy(addMemory(plan, node, Keys, params.keyValueHeads, lowering), scores[1]);
  plan.values = sharedBy(addMemory(plan, node, Values, params.keyValueHeads, lowering), scores[1]);
  plan.scale = params.scale.value_or(1 / std::sqrt(static_cast<float>(plan.queries.view.shape[3])));
  if (params.causal) plan.causalOffset = pastLength(node);
  if (const Value* mask = inputOf(node, Mask)) {
    const auto kind = mask->type() == ElementType::Bool ? AttentionMask::Kind::KeepTrue : AttentionMask::Kind::Add;
    plan.addMask(*mask, scores, kind, -INFINITY, lowering);
  }
  return std::move(plan).finish(context);
}

}  // namespace

CpuOperator attentionOperator() { return {{Op::Attention, Op::MultiHeadAttention}, validateAttention, lowerAttention}; }

}  // namespace onnxfold::cpu
