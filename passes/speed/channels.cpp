#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/base/checked.h"
#include "passes/speed/channel_group.h"
#include "passes/speed/weight_probe.h"

namespace onnxfold::speed {
namespace {

/// Runtimes keep images in blocks of 8 or 16 channels.
constexpr int64_t kSmallBlock = 8, kLargeBlock = 16;

int64_t filledUp(int64_t channels, int64_t block) { return ceilDiv(channels, block) * block; }

using GroupRule = std::function<Outcome(const ChannelGroup& group, Patch& patch)>;

void forEachGroup(std::string_view name, const GroupRule& rule, const Graph& graph, Rewriter& rewriter) {
  std::unordered_set<const Value*> seen;
  for (const Node* node : graph.nodes()) {
    const auto layer = node->isRemoved() ? std::nullopt : WeightedLayer::of(node);
    if (!layer || layer->groups > 1 || seen.contains(&node->output())) continue;
    rewriter.attempt(name, *node, [&](Patch& patch) {
      ChannelGroup group;
      const bool isClosed = group.gather(*layer);
      seen.insert(group.values().begin(), group.values().end());
      return isClosed ? rule(group, patch) : noMatch();
    });
  }
}

Outcome dropDead(WeightProbe& probe, const ChannelGroup& group, Patch& patch) {
  if (group.channels() <= kSmallBlock ||
      std::ranges::none_of(group.weights(), [&](const Tensor& weight) { return probe.finds(weight); }))
    return noMatch();
  const std::vector<bool> dead = group.deadChannels();
  const int64_t live = std::ranges::count(dead, false),
                kept = live <= kSmallBlock ? kSmallBlock : filledUp(live, kLargeBlock);
  if (kept >= group.channels()) return noMatch();
  Ints picks;
  for (int64_t i = 0, spare = kept - live; i < group.channels(); ++i) {
    if (!dead[i] || spare-- > 0) picks.push_back(i);
  }
  return group.rebuild(picks, patch);
}

Outcome fillUp(const ChannelGroup& group, int64_t block, Patch& patch) {
  Ints picks(filledUp(group.channels(), block));
  std::iota(picks.begin(), picks.end(), 0);
  return group.rebuild(picks, patch);
}

/// ONNX Runtime leaves its blocked layout for a Conv whose input channels are no multiple of 4.
Outcome padToBlock(const ChannelGroup& group, Patch& patch) {
  const Value& first = *group.values()[0];
  if (group.channels() % 4 == 0 || group.channels() < kSmallBlock || !first.producer()->is(Op::Conv) ||
      first.rank() != 4 || lastSize(first) == 1)
    return noMatch();
  return fillUp(group, kSmallBlock, patch);
}

/// Its integer depthwise kernel takes 16 channels at a time, and another count gets a slow one.
Outcome padDepthwise(const ChannelGroup& group, Patch& patch) {
  const auto isDepthwise = [](const Value* value) {
    const auto layer = WeightedLayer::of(value->producer());
    return layer && layer->isDepthwise();
  };
  if (group.channels() % kLargeBlock == 0 || group.channels() < kLargeBlock ||
      std::ranges::none_of(group.values(), isDepthwise))
    return noMatch();
  return fillUp(group, kLargeBlock, patch);
}

}  // namespace

Pass dropDeadChannelsPass() {
  return {.name = "drop-dead-channels",
          .description = "Removes channels that hold only zeros, or that only zero weights read.",
          .phase = Phase::Speed,
          .changesRounding = true,
          .graphRule = std::bind_front(
              forEachGroup, "dead-channels",
              GroupRule(std::bind_front(dropDead, WeightProbe([](float number) { return number == 0; }))))};
}

Pass padChannelsPass() {
  return {.name = "pad-channels",
          .description = "Fills odd channel counts between Convs up to a multiple of 8, which blocked kernels need.",
          .phase = Phase::Speed,
          .byDefault = false,
          .changesRounding = true,
          .graphRule = std::bind_front(forEachGroup, "pad-channels", padToBlock)};
}

Pass padDepthwisePass() {
  return {.name = "pad-depthwise",
          .description = "Fills the channels of depthwise Convs up to a multiple of 16, for integer kernels.",
          .phase = Phase::Speed,
          .byDefault = false,
          .changesRounding = true,
          .graphRule = std::bind_front(forEachGroup, "pad-depthwise", padDepthwise)};
}

}  // namespace onnxfold::speed
