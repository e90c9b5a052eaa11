// The nodes that become an `Attention`: the operators, with their KV cache, and the pattern that exporters write out.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/ops/microsoft_params.h"
#include "runtime/opencl/ops/attention.h"
#include "runtime/opencl/ops/operators.h"
#include "runtime/plan/attention_operands.h"

namespace onnxfold::opencl {
namespace {

/// With stride 1 along this axis.
Slot readAlong(StepBuilder& step, const Value& value, int64_t axis) {
  if (step.layoutOf(value).strides[axis] == 1) return step.read(value);
  Ints order = axesFrom(0, *value.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return step.readOrdered(value, order);
}

Slot splitHeads(const Slot& slot, int64_t heads) {
  return slot.viewed([heads](const Layout& layout) { return byHeads(layout, heads); });
}

Slot readHeads(StepBuilder& step, const Value& value, int64_t heads) {
  return splitHeads(readAlong(step, value, *value.rank() - 1), heads);
}

Slot sharedBy(const Slot& memory, int64_t heads) {
  return memory.viewed([heads](const Layout& layout) { return sharedByHeads(layout, heads); });
}

/// The operands of kernels/kv_append.cl.
struct KvAppend {
  std::optional<Slot> past;
  Slot fresh, present;
};

Launch appendLaunch(const KvAppend& append, const std::optional<KeyLengths>& lengths, const std::string& fault,
                    const Binder& binder) {
  const Shape& shape = append.present.shape();
  Launch launch({"kv_append"});
  launch.input("past", append.past.value_or(append.fresh).bind(binder)).input("fresh", append.fresh.bind(binder));
  launch.output("present", append.present.bind(binder)).divisor("heads", shape[1]).divisor("positions", shape[2]);
  launch.integer("cached", append.past ? append.past->shape()[2] : 0).integer("steps", append.fresh.shape()[2]);
  if (lengths) lengths->addTo(launch.fault(binder.queue, fault), binder);
  return launch.quadItems(shape[0] * shape[1] * shape[2], shape[3], binder.groupLimit);
}

/// All three operators have queries, keys and values first, and give the result and the two caches.
Step finishOperator(const Node& node, StepBuilder& step, Attention attention, int64_t heads, int64_t keyValueHeads,
                    const std::array<const Value*, 2>& pasts) {
  std::vector<KvAppend> appends;
  const auto memory = [&](size_t index) {
    const Slot fresh = readHeads(step, node.input(index), keyValueHeads);
    const Value* past = pasts[index - 1];
    if (past == nullptr && !node.usesOutput(index) && !attention.keyLengths) return sharedBy(fresh, heads);
    appends.push_back({past != nullptr ? std::optional(step.read(*past)) : std::nullopt, fresh,
                       step.write(node.output(index), axesFrom(0, 4))});
    return sharedBy(appends.back().present, heads);
  };
  attention.queries = readHeads(step, node.input(0), heads);
  attention.keys = memory(1);
  attention.values = memory(2);
  // The heads are usually joined next, which is then a view.
  const Ints order = node.output().rank() == 4 ? Ints{0, 2, 1, 3} : Ints{0, 1, 2};
  attention.result = splitHeads(step.write(node.output(), order), heads);
  const std::string fault = cat(node.describe(), ": seqlens_k does not fit the KV cache");
  return attention.finish(step, [appends, lengths = attention.keyLengths, fault](const Binder& binder) {
    std::vector<Launch> launches;
    launches.reserve(appends.size());
    for (const KvAppend& append : appends) launches.push_back(appendLaunch(append, lengths, fault, binder));
    return launches;
  });
}

}  // namespace

Step lowerAttention(const Node& node, StepBuilder step) {
  const AttentionOperands in(node);
  const Shape scores = in.scoresShape();
  Attention attention{.scale = in.scale(), .softcap = in.params.softcap, .zeroesBlindQueries = node.is(Op::Attention)};
  if (in.params.causal) attention.causalOffset = in.pastLength();
  if (in.mask != nullptr) {
    const MaskKind kind = in.mask->type() == ElementType::Bool ? MaskKind::KeepTrue : MaskKind::Add;
    attention.masks.push_back({step.read(*in.mask).broadcastTo(scores), kind, -INFINITY});
  }
  return finishOperator(node, step, attention, scores[1], in.params.keyValueHeads, {in.pastKeys, in.pastValues});
}

Step lowerGroupQueryAttention(const Node& node, StepBuilder step) {
  using enum GroupQueryParams::Input;
  const auto params = read<GroupQueryParams>(node);
  const Value& lengths = node.input(Lengths);
  const Attention attention{
      .scale = params.scale.value_or(1 / std::sqrt(static_cast<float>(shapeOf(node.output(1))[3]))),
      .softcap = params.softcap,
      .keyLengths = KeyLengths{step.readFolded(lengths, {axesFrom(0, *lengths.rank())}),
                               node.constantInput(Total)->intAt(0) == shapeOf(node.input(Queries))[1]}};
  return finishOperator(node, step, attention, params.heads, params.keyValueHeads,
                        {node.inputIf(PastKeys), node.hasInput(PastKeys) ? &node.input(PastValues) : nullptr});
}

std::optional<Step> lowerAttentionPattern(const Node& node, StepBuilder step) {
  const std::optional<AttentionPattern> pattern = matchAttention(node, step.lowering());
  if (!pattern) return std::nullopt;
  const Value &queries = *pattern->queries, &keys = *pattern->keys, &values = node.input(1);
  Attention attention{.scale = pattern->scale};
  const auto stack = [&](auto view, const Slot& slot) { return slot.viewed(std::bind_front(view, *pattern)); };
  const int64_t keyDepthAxis = *keys.rank() - (pattern->keysAreTransposed ? 2 : 1);
  attention.queries = stack(&AttentionPattern::stackOfQueries, readAlong(step, queries, *queries.rank() - 1));
  attention.keys = stack(&AttentionPattern::stackOfKeys, readAlong(step, keys, keyDepthAxis));
  attention.values = stack(&AttentionPattern::stackOfValues, readAlong(step, values, *values.rank() - 1));
  attention.result =
      stack(&AttentionPattern::stackOfRows, step.write(node.output(), attentionResultOrder(node.output())));
  for (const AttentionPattern::Mask& mask : pattern->masks) {
    const Slot slot = step.read(*mask.value).broadcastTo(mask.scores);
    attention.masks.push_back({stack(&AttentionPattern::stackOfRows, slot), mask.kind, mask.fill});
  }
  return attention.fits() ? std::optional(attention.finish(step)) : std::nullopt;
}

}  // namespace onnxfold::opencl
