// Linear branches that read one value and are added up are one layer.
#include <algorithm>

#include "core/base/checked.h"
#include "core/tensor/transform.h"
#include "passes/simplify/weights/affine.h"
#include "passes/speed/weighted_layer.h"

namespace onnxfold::speed {
namespace {

/// The weights of a Conv, to which those of other branches are added.
class ConvSum {
 public:
  explicit ConvSum(const WeightedLayer& layer)
      : layer_(layer),
        params_(read<ConvParams>(*layer.node)),
        weights_(layer.weight().toFloats()),
        bias_(layer.bias() != nullptr ? layer.bias()->toFloats() : std::vector<float>(layer.outputChannels())) {}

  /// False unless its taps are among this one's.
  bool add(const Tensor& weight, const Window& window, const std::vector<float>& bias) {
    const Window& own = params_.window;
    const Shape& shape = layer_.weight().shape();
    const Ints strides = denseStrides(shape);
    if (own.strides != window.strides || weight.dim(0) != shape[0] || weight.dim(1) != shape[1]) return false;
    int64_t offset = 0;
    for (size_t axis = 0; axis < own.rank(); ++axis) {
      const int64_t before = own.padsBegin[axis] - window.padsBegin[axis],
                    after = own.padsEnd[axis] - window.padsEnd[axis];
      if (before < 0 || after < 0 || before + after + window.extent(axis) != own.extent(axis) ||
          before % own.dilations[axis] != 0 ||
          (window.kernel[axis] > 1 && window.dilations[axis] != own.dilations[axis]))
        return false;
      offset += before / own.dilations[axis] * strides[axis + 2];
    }
    std::vector<float> spread(weights_.size());
    copyStrided(weight.shape(), sizeof(float), weight.materialized().bytes().data(), denseStrides(weight.shape()),
                reinterpret_cast<std::byte*>(&spread[offset]), strides);
    std::ranges::transform(weights_, spread, weights_.begin(), std::plus());
    std::ranges::transform(bias_, bias, bias_.begin(), std::plus());
    return true;
  }

  /// A scale and a shift of the input are a 1x1 Conv too.
  bool add(const weights::Affine& given) {
    const int64_t channels = layer_.outputChannels(), width = layer_.weight().dim(1);
    if (!given.isAlong(1) || layer_.inputChannels() != channels) return false;
    const weights::Affine affine = given.axis ? given : given.spread(1, channels);
    std::vector<float> diagonal(channels * width);
    for (int64_t i = 0; i < channels; ++i) diagonal[i * width + i % width] = static_cast<float>(affine.scale[i]);
    Shape shape = {channels, width};
    shape.resize(layer_.weight().rank(), 1);
    return add(Tensor::of(shape, diagonal), Window::ofKernel(Ints(params_.window.rank(), 1)),
               {affine.shift.begin(), affine.shift.end()});
  }

  const Value& build(Patch& patch) const {
    return patch.add(Op::Conv,
                     {&layer_.node->input(0), &patch.constant(Tensor::of(layer_.weight().shape(), weights_)),
                      &patch.constant(Tensor::of({std::ssize(bias_)}, bias_))},
                     params_);
  }

 private:
  WeightedLayer layer_;
  ConvParams params_;
  std::vector<float> weights_, bias_;
};

bool listsPads(const WeightedLayer& conv) { return read<ConvParams>(*conv.node).window.autoPad == AutoPad::NotSet; }

const Value* mergedConv(const WeightedLayer& main, const Value& branch, Patch& patch) {
  const Value& x = main.node->input(0);
  const auto other = WeightedLayer::ofConv(soleProducer(branch, Op::Conv));
  const auto affine = branch.soleUser() != nullptr ? weights::AffineNode::of(branch.producer()) : std::nullopt;
  const bool isConv = other && &other->node->input(0) == &x && other->groups == main.groups && listsPads(*other);
  if (!listsPads(main) || (!isConv && &branch != &x && !(affine && affine->input == &x))) return nullptr;
  ConvSum sum(main);
  const bool fits = isConv ? sum.add(other->weight(), read<ConvParams>(*other->node).window,
                                     other->bias() != nullptr ? other->bias()->toFloats() : std::vector<float>())
                           : sum.add(&branch == &x ? weights::Affine() : affine->affine);
  return fits ? &sum.build(patch) : nullptr;
}

/// weight + down * up.
Tensor withUpdate(const Tensor& weight, const Tensor& down, const Tensor& up) {
  return Tensor::lazy(
      weight.type(), weight.shape(), {weight, down, up}, [](std::span<const Tensor> inputs, std::span<std::byte> out) {
        const std::span<const float> left = inputs[1].values<float>(), right = inputs[2].values<float>();
        const int64_t rank = inputs[2].dim(0), width = inputs[2].dim(1);
        auto* sum = reinterpret_cast<float*>(out.data());
        std::ranges::copy(inputs[0].values<float>(), sum);
        for (int64_t i = 0; i < std::ssize(left); ++i) {
          for (int64_t j = 0; j < width; ++j) sum[i / rank * width + j] += left[i] * right[i % rank * width + j];
        }
      });
}

/// A LoRA adapter beside its layer.
const Value* mergedAdapter(const WeightedLayer& main, const Value& branch, Patch& patch) {
  const auto up = WeightedLayer::of(soleProducer(branch, Op::MatMul));
  const auto down = up ? WeightedLayer::of(soleProducer(up->node->input(0), Op::MatMul)) : std::nullopt;
  if (!down || &down->node->input(0) != &main.node->input(0) || up->outputChannels() != main.outputChannels())
    return nullptr;
  const Value& weight = patch.constant(withUpdate(main.weight(), down->weight(), up->weight()));
  return &patch.add(Op::MatMul, {&main.node->input(0), &weight});
}

Rule parallelLayers() {
  const Pattern layer = call({Op::Conv, Op::MatMul}, {}), branch, rest;
  const Pattern sum = Add(layer, branch) | Add(Add(layer, rest), branch) | Add(Add(branch, rest), layer);
  const auto merge = [=](const Match& match, Patch& patch) {
    const auto main = WeightedLayer::of(&match.node(layer));
    if (!main || !mayRewriteConstant(main->node->input(1))) return noMatch();
    const Value* merged = (main->node->is(Op::Conv) ? mergedConv : mergedAdapter)(*main, match[branch], patch);
    if (merged == nullptr) return noMatch();
    return patch.replace(match.root(),
                         match.find(rest) != nullptr ? patch.add(Op::Add, {merged, &match[rest]}) : *merged);
  };
  // Any residual network almost fits, so there are no near misses.
  return {"parallel-layers", {Op::Add}, [=](const Node& root, Patch& patch) {
            return Match::each(sum, root, false, [&](const Match& match) { return merge(match, patch); });
          }};
}

/// x + x * gate, where the gate is one number for each channel of an image.
Rule gatedResidual() {
  const Pattern x = floats(), gate;
  return fusion("gated-residual", Add(x, Mul(x, gate)), [=](const Match& match, Patch& patch) {
    if (lastSize(match[gate]) != 1 || lastSize(match[x]) == 1 || match[x].type() != ElementType::Float)
      return noMatch();
    const Value& factor = patch.add(Op::Add, {&match[gate], &patch.scalar(ElementType::Float, 1)});
    return patch.replace(match.root(), patch.add(Op::Mul, {&match[x], &factor}));
  });
}

}  // namespace

Pass mergeBranchesPass() {
  return {.name = "merge-branches",
          .description = "Makes one layer of parallel ones whose results are added, as in RepVGG and LoRA.",
          .phase = Phase::Speed,
          .changesRounding = true,
          .rules = {parallelLayers(), gatedResidual()}};
}

}  // namespace onnxfold::speed
