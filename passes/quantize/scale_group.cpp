#include "passes/quantize/scale_group.h"

#include <algorithm>

#include "core/ops/derived_names.h"
#include "core/tensor/transform.h"
#include "passes/speed/weighted_layer.h"

namespace onnxfold::quantize {
namespace {

/// `numbers` along one axis of a tensor of this rank. A negative axis counts from the end.
Tensor along(const std::vector<float>& numbers, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis < 0 ? axis + rank : axis] = std::ssize(numbers);
  return Tensor::of(shape, numbers);
}

std::vector<float> inverted(std::vector<float> numbers) {
  for (float& number : numbers) number = 1 / number;
  return numbers;
}

Tensor withInputsScaled(const Layer& layer, const std::vector<float>& factors) {
  if (layer.groups == 1) return scaled(layer.weight, along(factors, 1 - layer.rowAxis, layer.weight.rank()));
  std::vector<float> byRow;
  for (int64_t row = 0; row < layer.rows(); ++row)
    std::copy_n(factors.begin() + layer.firstChannel(row), layer.groupChannels(), std::back_inserter(byRow));
  Shape shape(layer.weight.rank(), 1);
  shape[0] = layer.rows();
  shape[1] = layer.groupChannels();
  return scaled(layer.weight, Tensor::of(shape, byRow));
}

}  // namespace

ScaleGroup::ScaleGroup(const Layer& reader)
    : axis_(reader.channelAxis()),
      channels_(reader.groupChannels() * reader.groups),
      rank_(*reader.data().rank()),
      values_{&reader.data()} {
  if (close()) return;
  needsMul_ = true;
  values_.resize(1);
  readers_.clear();
  for (const Use& use : reader.data().uses()) {
    const auto layer = use.index == 0 && use.node != nullptr ? layerOf(*use.node) : std::nullopt;
    if (layer && use.node->graph() == reader.node->graph()) readers_.push_back(*layer);
  }
}

std::optional<Layer> ScaleGroup::layerOf(const Node& node) const {
  const std::optional<Layer> layer = Layer::of(node);
  return layer && layer->kind != Layer::Kind::Table && layer->channelAxis() == axis_ ? layer : std::nullopt;
}

/// Whether it has one number for each channel, and no other axis.
bool ScaleGroup::fits(const Tensor& constant) const {
  const int64_t fromEnd = axis_ < 0 ? axis_ : axis_ - rank_;
  return constant.size() == channels_ && constant.rank() >= -fromEnd && constant.dim(fromEnd) == channels_;
}

bool ScaleGroup::contains(const Value& value) const { return std::ranges::count(values_, &value) > 0; }

std::optional<std::vector<size_t>> ScaleGroup::dividedInputs(const Node& node) const {
  using Inputs = std::vector<size_t>;
  const auto isFit = [&](size_t i) { return node.constantInput(i) != nullptr && fits(*node.constantInput(i)); };
  if (node.is(Op::Relu) || node.is(Op::LeakyRelu) || node.is(Op::PRelu) || (axis_ == 1 && speed::resamplesImage(node)))
    return Inputs{0};
  if (node.is(Op::LayerNormalization) && axis_ < 0 && node.outputCount() == 1 && isFit(1)) {
    if (!node.hasInput(2)) return Inputs{1};
    if (isFit(2)) return Inputs{1, 2};
  }
  if (!node.is(Op::Add) && !node.is(Op::Mul)) return std::nullopt;
  if (!hasTrait(node, kElementwise)) return std::nullopt;
  if (node.is(Op::Add)) return Inputs{0, 1};
  if (isFit(0) || isFit(1)) return Inputs{isFit(0) ? 0U : 1U};
  // Otherwise one factor is a gate.
  return Inputs{sameShape(node.input(0).facts(), node.output().facts()) ? 0U : 1U};
}

bool ScaleGroup::close() {
  constexpr size_t kMaxValues = 512;
  const auto add = [&](const Value& value) {
    if (value.constant() == nullptr && !contains(value)) values_.push_back(&value);
    return value.constant() == nullptr || fits(*value.constant());
  };
  for (size_t next = 0; next < values_.size(); ++next) {
    const Value& value = *values_[next];
    if (next == kMaxValues || value.producer() == nullptr || value.rank() != rank_ ||
        *value.facts().dim(axis_) != channels_ || value.graph() != values_[0]->graph())
      return false;
    const Node& producer = *value.producer();
    const auto inputs = layerOf(producer) ? std::vector<size_t>() : dividedInputs(producer);
    if (!inputs || !std::ranges::all_of(*inputs, [&](size_t i) { return add(producer.input(i)); })) return false;
    for (const Use& use : value.uses()) {
      if (use.node == nullptr || use.node->graph() != value.graph()) return false;
      if (const auto layer = use.index == 0 ? layerOf(*use.node) : std::nullopt) {
        readers_.push_back(*layer);
        continue;
      }
      const auto passed = dividedInputs(*use.node);
      if (!passed || std::ranges::count(*passed, use.index) == 0) return false;
      add(use.node->output());
    }
  }
  return true;
}

const Value& ScaleGroup::divided(const Value& value, const std::vector<float>& divisors, Built& built,
                                 Patch& patch) const {
  if (const Tensor* constant = value.constant())
    return patch.constant(scaled(*constant, Tensor::of(constant->shape(), inverted(divisors))));
  if (!needsMul_) return build(*value.producer(), divisors, built, patch);
  const Value*& product = built[nullptr];
  const Tensor factors = along(inverted(divisors), axis_, axis_ < 0 ? 1 : rank_);
  if (product == nullptr) product = &patch.add(Op::Mul, {&value, &patch.constant(factors)});
  patch.suggestName(*product, cat(value.name(), kEqualizedSuffix));
  return *product;
}

const Value& ScaleGroup::build(const Node& node, const std::vector<float>& divisors, Built& built, Patch& patch) const {
  if (built.contains(&node)) return *built[&node];
  Operands inputs = node.inputs();
  if (const std::optional<Layer> layer = layerOf(node)) {
    Tensor weight = layer->weight;
    if (contains(layer->data())) {
      inputs[0] = &divided(layer->data(), divisors, built, patch);
      weight = withInputsScaled(*layer, divisors);
    }
    if (contains(node.output())) {
      weight = scaled(weight, along(inverted(divisors), layer->rowAxis, weight.rank()));
      if (node.hasInput(2)) inputs[2] = &divided(node.input(2), divisors, built, patch);
    }
    inputs[1] = &patch.constant(weight);
  } else {
    const std::vector<size_t> indices = *dividedInputs(node);
    for (const size_t i : indices) inputs[i] = &divided(node.input(i), divisors, built, patch);
  }
  const Value& result = patch.addLike(node, inputs).output();
  if (contains(node.output())) patch.suggestName(result, cat(node.output().name(), kEqualizedSuffix));
  return *(built[&node] = &result);
}

Outcome ScaleGroup::rebuild(const std::vector<float>& divisors, Patch& patch) const {
  Built built;
  for (const Layer& reader : readers_) {
    if (!contains(reader.node->output()))
      patch.rewire(reader.node->output(), build(*reader.node, divisors, built, patch));
  }
  return patch.done();
}

}  // namespace onnxfold::quantize
