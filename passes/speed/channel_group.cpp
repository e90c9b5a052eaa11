#include "passes/speed/channel_group.h"

#include <algorithm>
#include <utility>

#include "core/tensor/transform.h"

namespace onnxfold::speed {
namespace {

/// The entries of an axis, with zeros for an index past its end.
Tensor picked(const Tensor& floats, int64_t axis, const Ints& picks) {
  Shape shape = floats.shape();
  const int64_t count = std::exchange(shape[axis], std::ssize(picks)), run = denseStrides(shape)[axis];
  return Tensor::lazy(floats.type(), shape, {floats}, [=](std::span<const Tensor> inputs, std::span<std::byte> out) {
    const std::span<const float> from = inputs[0].values<float>();
    auto* to = reinterpret_cast<float*>(out.data());
    for (int64_t outer = 0; outer < std::ssize(from); outer += count * run) {
      for (const int64_t pick : picks)
        to = pick < count ? std::copy_n(&from[outer + pick * run], run, to) : std::fill_n(to, run, 0.0F);
    }
  });
}

template <class Combine>
void combine(std::vector<bool>& flags, const std::vector<bool>& others, Combine how) {
  std::transform(flags.begin(), flags.end(), others.begin(), flags.begin(), how);
}

}  // namespace

bool ChannelGroup::contains(const Value* value) const { return std::ranges::count(values_, value) > 0; }

void ChannelGroup::addValue(const Value& value) {
  if (!contains(&value)) values_.push_back(&value);
}

bool ChannelGroup::addParameter(const Node& node, size_t input, int64_t axis) {
  if (!node.hasInput(input)) return true;
  const Tensor* numbers = node.constantInput(input);
  if (numbers == nullptr || numbers->type() != ElementType::Float) return false;
  if (axis < 0) axis += numbers->rank();
  if (axis < 0 || numbers->dim(axis) == 1) return true;
  members_[&node].parameters.push_back({input, axis});
  return numbers->dim(axis) == channels_ && mayRewriteConstant(node.input(input));
}

bool ChannelGroup::addInner(const Node& node) {
  if (std::exchange(members_[&node].readsChannels, true)) return true;
  addValue(node.output());
  if (const auto layer = WeightedLayer::of(&node)) {
    addValue(node.input(0));
    return axis_ == 1 && layer->isDepthwise() && addParameter(node, 1, 0) && addParameter(node, 2, 0);
  }
  if (axis_ == 1 && resamplesImage(node)) {
    addValue(node.input(0));
    return true;
  }
  if (!isWellConditioned(node) || (node.is(Op::PRelu) && !opsetHas(node, Feature::NumpyBroadcast))) return false;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    const Value* input = node.inputIf(i);
    if (input != nullptr && input->constant() != nullptr) {
      if (!addParameter(node, i, axis_ - rank_)) return false;
    } else if (input != nullptr && (!input->rank() || input->facts().dim(axis_ - rank_).value_or(1) != 1)) {
      addValue(*input);
    }
  }
  return true;
}

bool ChannelGroup::addWriter(const Node& node) {
  if (node.outputCount() != 1) return false;
  const auto layer = WeightedLayer::of(&node);
  if (!layer || layer->groups > 1) return addInner(node);
  return layer->channelAxis() == axis_ && addParameter(node, 1, layer->outputsAxis) && addParameter(node, 2, -1);
}

bool ChannelGroup::addReader(const Use& use) {
  if (use.node == nullptr || use.node->graph() != values_[0]->graph() || use.node->outputCount() != 1) return false;
  const auto layer = WeightedLayer::of(use.node);
  if (!layer || layer->groups > 1) return addInner(*use.node) && (use.index == 0 || isWellConditioned(*use.node));
  readers_.push_back(*layer);
  members_[use.node].readsChannels = true;
  return layer->channelAxis() == axis_ && addParameter(*use.node, 1, layer->inputsAxis);
}

bool ChannelGroup::gather(const WeightedLayer& source) {
  constexpr size_t kMaxValues = 256;
  channels_ = source.outputChannels();
  axis_ = source.channelAxis();
  rank_ = *source.node->output().rank();
  addValue(source.node->output());
  for (size_t next = 0; next < values_.size(); ++next) {
    const Value& value = *values_[next];
    if (next == kMaxValues || channels_ < 2 || value.rank() != rank_ || value.facts().dim(axis_) != Dim(channels_) ||
        value.producer() == nullptr || value.graph() != values_[0]->graph() || !addWriter(*value.producer()) ||
        !std::ranges::all_of(value.uses(), [&](const Use& use) { return addReader(use); }))
      return false;
  }
  return !readers_.empty();
}

const std::vector<bool>& ChannelGroup::zerosOf(const Value& value, Zeros& known) const {
  if (known.contains(&value)) return known[&value];
  const Node& node = *value.producer();
  std::vector<bool> zeros(channels_);
  if (const auto layer = WeightedLayer::of(&node)) {
    const std::vector<float> bias = layer->bias() != nullptr ? layer->bias()->toFloats() : std::vector<float>();
    // A Relu that is the only reader sees no difference between 0 and less.
    const bool isRectified = value.soleUserIf(Op::Relu) != nullptr && !node.is(Op::Gemm);
    for (int64_t i = 0; i < channels_; ++i)
      zeros[i] = bias.empty() || (std::ssize(bias) == channels_ && layer->bias()->dim(-1) == channels_ &&
                                  (bias[i] == 0 || (isRectified && bias[i] < 0)));
    std::vector<bool> silent = smallSlices(layer->weight(), layer->outputsAxis, 0);
    if (layer->isDepthwise()) combine(silent, zerosOf(node.input(0), known), std::logical_or());
    combine(zeros, silent, std::logical_and());
  } else if (node.is(Op::Mul)) {
    for (const Value* input : node.inputs()) {
      if (contains(input)) combine(zeros, zerosOf(*input, known), std::logical_or());
    }
  } else if (node.is(Op::Add) && contains(&node.input(0)) && contains(&node.input(1))) {
    zeros = zerosOf(node.input(0), known);
    combine(zeros, zerosOf(node.input(1), known), std::logical_and());
  } else if ((hasTrait(node, kKeepsZero) || resamplesImage(node) || node.is(Op::Div)) && contains(&node.input(0))) {
    zeros = zerosOf(node.input(0), known);
  }
  return known[&value] = std::move(zeros);
}

std::vector<Tensor> ChannelGroup::weights() const {
  std::vector<Tensor> weights;
  for (const Value* value : values_) {
    if (const auto writer = WeightedLayer::of(value->producer())) weights.push_back(writer->weight());
  }
  for (const WeightedLayer& reader : readers_) weights.push_back(reader.weight());
  return weights;
}

std::vector<bool> ChannelGroup::deadChannels() const {
  std::vector<bool> dead(channels_, true);
  Zeros known;
  for (const WeightedLayer& reader : readers_) {
    std::vector<bool> unread = smallSlices(reader.weight(), reader.inputsAxis, 0);
    combine(unread, zerosOf(reader.node->input(0), known), std::logical_or());
    combine(dead, unread, std::logical_and());
    if (std::ranges::count(dead, true) == 0) break;
  }
  return dead;
}

const Value& ChannelGroup::build(const Node& node, const Ints& picks, Built& built, Patch& patch) const {
  if (built.contains(&node)) return *built[&node];
  const Member& member = members_.at(&node);
  Operands inputs = node.inputs();
  for (const Value*& input : inputs) {
    if (member.readsChannels && contains(input)) input = &build(*input->producer(), picks, built, patch);
  }
  for (const auto& [input, axis] : member.parameters)
    inputs[input] = &patch.constant(picked(*inputs[input]->constant(), axis, picks));
  NodeDraft draft = patch.draft(node.op(), inputs);
  draft.attributes = node.attributes();
  if (node.attributes().getInt("group", 1) > 1) draft.attributes.setInt("group", std::ssize(picks));
  return *(built[&node] = &patch.addNode(std::move(draft)).output());
}

Outcome ChannelGroup::rebuild(const Ints& picks, Patch& patch) const {
  Built built;
  for (const WeightedLayer& reader : readers_) {
    if (!contains(&reader.node->output())) patch.replace(*reader.node, build(*reader.node, picks, built, patch));
  }
  return built.empty() ? noMatch() : patch.done();
}

}  // namespace onnxfold::speed
