// Convolving and resampling are both linear, so the Conv can work on the side that has fewer pixels.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/checked.h"
#include "core/tensor/transform.h"
#include "passes/speed/weighted_layer.h"

namespace onnxfold::speed {
namespace {

/// A Conv without groups, strides or dilations.
std::optional<WeightedLayer> plainConv(const Node* node) {
  const auto layer = WeightedLayer::ofConv(node);
  if (!layer || layer->groups != 1) return std::nullopt;
  const Window window = read<ConvParams>(*node).window;
  const Ints ones(window.rank(), 1);
  return window.strides == ones && window.dilations == ones ? layer : std::nullopt;
}

bool isPointwise(const WeightedLayer& conv) {
  const Window window = read<ConvParams>(*conv.node).window;
  return elementCount(window.kernel) == 1 && !window.hasPads();
}

bool mayHoldOnlyPadding(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t overhang = window.padsEnd[axis] + (window.ceilMode ? window.strides[axis] - 1 : 0);
    if (window.dilations[axis] != 1 || std::max(window.padsBegin[axis], overhang) >= window.kernel[axis]) return true;
  }
  return false;
}

Outcome poolFirst(const Node& pool, Patch& patch) {
  const auto conv = plainConv(soleProducer(pool.input(0), Op::Conv));
  if (!conv || !isPointwise(*conv) || !resamplesImage(pool) || conv->inputChannels() > 4 * conv->outputChannels())
    return noMatch();
  if (pool.is(Op::AveragePool)) {
    // Zeros that count have no bias in them.
    const auto params = read<PoolParams>(pool);
    const Window& window = params.window;
    const bool mayPad = window.hasPads() || window.ceilMode || window.autoPad != AutoPad::NotSet;
    if ((mayPad && (params.countIncludePad || mayHoldOnlyPadding(window))) || elementCount(window.strides) == 1)
      return noMatch();
  }
  const Value& pooled = patch.addLike(pool, pool.inputsWith(0, conv->node->input(0))).output();
  return patch.replace(pool, patch.addLike(*conv->node, conv->node->inputsWith(0, pooled)));
}

struct Upsampling {
  const Node* node;
  ResizeParams params;
};

/// Gives what the weights make of the upsampled image, from the image before that. Null if it cannot.
using LowConv = const Value* (*)(const WeightedLayer& conv, const Upsampling& resize, const Tensor& weight,
                                 const Value* bias, Patch& patch);

const Value* convThenResize(const WeightedLayer& conv, const Upsampling& resize, const Tensor& weight,
                            const Value* bias, Patch& patch) {
  // The Resize then works on the Conv's output channels, and interpolating is slow.
  const int64_t growth = resize.params.mode == ResizeParams::Mode::Nearest ? 2 : 1;
  if (!isPointwise(conv) || weight.dim(0) > growth * weight.dim(1)) return nullptr;
  const Value& low = patch.addLike(*conv.node, {&resize.node->input(0), &patch.constant(weight), bias}).output();
  return &patch.add(resize.node->op(), {&low}, resize.params);
}

/// The factors, if the Resize repeats each pixel.
std::optional<Ints> repeatsOf(const ResizeParams& params) {
  using enum ResizeParams::Rounding;
  using enum ResizeParams::Coordinates;
  constexpr float kMaxRepeats = 8;
  const bool floors = params.rounding == Floor || params.rounding == Simple;
  const bool rounds = params.rounding == PreferFloor || params.rounding == PreferCeil;
  if (params.mode != ResizeParams::Mode::Nearest ||
      !(params.coordinates == Asymmetric ? floors : params.coordinates == HalfPixel && rounds))
    return std::nullopt;
  const Floats spatial(params.scales.begin() + 2, params.scales.end());
  const auto isWhole = [](float scale) { return scale == std::trunc(scale) && scale <= kMaxRepeats; };
  return std::ranges::all_of(spatial, isWhole) ? std::optional(Ints(spatial.begin(), spatial.end())) : std::nullopt;
}

/// A pixel that is repeated s times meets a kernel of k taps in s + k - 1 places, each with a sum of those taps.
const Value* transposedConv(const WeightedLayer& conv, const Upsampling& resize, const Tensor& weight,
                            const Value* bias, Patch& patch) {
  const Window window = read<ConvParams>(*conv.node).window;
  const std::optional<Ints> repeats = repeatsOf(resize.params);
  if (!repeats || window.kernel != Ints{3, 3} || window.autoPad != AutoPad::NotSet || weight.dim(1) < 16 ||
      std::ranges::max(window.padsBegin) > 2 || std::ranges::max(window.padsEnd) > 2)
    return nullptr;
  ConvTransposeParams params{
      .window = Window::ofKernel({(*repeats)[0] + 2, (*repeats)[1] + 2}), .outputPadding = {0, 0}, .listsKernel = true};
  const Ints& wide = params.window.kernel;
  params.window.strides = *repeats;
  for (size_t axis = 0; axis < 2; ++axis) {
    params.window.padsBegin[axis] = 2 - window.padsBegin[axis];
    params.window.padsEnd[axis] = 2 - window.padsEnd[axis];
  }
  const auto meets = [&](size_t axis, int64_t tap, int64_t place) {
    return place + tap >= 2 && place + tap < wide[axis];
  };
  std::vector<float> sums;
  for (int64_t tap = 0; tap < 9; ++tap) {
    for (int64_t place = 0; place < wide[0] * wide[1]; ++place)
      sums.push_back(meets(0, tap / 3, place / wide[1]) && meets(1, tap % 3, place % wide[1]) ? 1 : 0);
  }
  // The runtime widens the kernel as it loads the model, so that the file does not grow.
  const Value& taps = patch.constant(transposed(weight, {1, 0, 2, 3}).reshaped({weight.size() / 9, 9}));
  const Value& widened = patch.add(Op::MatMul, {&taps, &patch.constant(Tensor::of({9, wide[0] * wide[1]}, sums))});
  const Value& kernel = addReshape(patch, widened, {weight.dim(1), weight.dim(0), wide[0], wide[1]});
  return &patch.add(Op::ConvTranspose, {&resize.node->input(0), &kernel, bias}, params);
}

/// A Resize that exists only for the Conv, and enlarges the image. Its scales are spelled out.
std::optional<Upsampling> upsampling(const Value& value) {
  const Node* node = value.soleUser() != nullptr ? value.producer() : nullptr;
  auto params =
      node != nullptr && (node->is(Op::Resize) || node->is(Op::Upsample)) ? tryRead<ResizeParams>(*node) : std::nullopt;
  if (!params || !params->roi.empty() || (!params->scales.empty() && !params->sizes.empty()) || value.rank() < 3)
    return std::nullopt;
  for (size_t axis = 0; axis < params->sizes.size(); ++axis) {
    const std::optional<Dim> factor = exactDiv(params->sizes[axis], node->input(0).facts().dim(axis).value_or(0));
    if (!factor || !factor->isConstant()) return std::nullopt;
    params->scales.push_back(static_cast<float>(factor->value()));
  }
  params->sizes.clear();
  const Floats& scales = params->scales;
  const bool enlarges =
      scales[0] == 1 && scales[1] == 1 && std::ranges::min(scales) >= 1 && std::ranges::max(scales) >= 2;
  return enlarges ? std::optional(Upsampling{node, *params}) : std::nullopt;
}

/// The upsampled image may be one of several whose channels are joined.
Outcome convolveFirst(LowConv lowConv, const Node& node, Patch& patch) {
  const auto conv = plainConv(&node);
  if (!conv || !mayRewriteConstant(node.input(1))) return noMatch();
  const Node* concat = soleProducer(node.input(0), Op::Concat);
  Operands parts =
      concat != nullptr && read<AxisParams>(*concat).axis == 1 ? concat->inputs() : Operands{&node.input(0)};
  const Tensor& weight = conv->weight();
  for (int64_t i = 0, start = 0; i < std::ssize(parts); ++i) {
    const std::optional<int64_t> width = parts[i]->facts().dim(1).value_or(Dim::fresh()).constant();
    if (!width) break;
    const int64_t before = std::exchange(start, start + *width), after = weight.dim(1) - start;
    const std::optional<Upsampling> resize = upsampling(*parts[i]);
    if (!resize || *width == 0) continue;
    const Value* low = lowConv(*conv, *resize, sliced(weight, 1, before, *width),
                               before + after == 0 ? node.inputIf(2) : nullptr, patch);
    if (low == nullptr) continue;
    if (before + after == 0) return patch.replace(node, *low);
    parts.erase(parts.begin() + i);
    const Value& rest =
        patch.constant(concatenated({sliced(weight, 1, 0, before), sliced(weight, 1, start, after)}, 1));
    const Node& others = patch.addLike(node, {&patch.add(Op::Concat, parts, AxisParams{1}), &rest, node.inputIf(2)});
    return patch.replace(node, patch.add(Op::Add, {&others.output(), low}));
  }
  return noMatch();
}

}  // namespace

Pass swapResamplingPass() {
  return {.name = "swap-resampling",
          .description = "Moves a 1x1 Conv before an upsampling Resize, or after an average pool.",
          .phase = Phase::Speed,
          .changesRounding = true,
          .rules = {{"conv-before-resize", {Op::Conv}, std::bind_front(convolveFirst, convThenResize)},
                    {"pool-before-conv", {Op::AveragePool, Op::GlobalAveragePool, Op::ReduceMean}, poolFirst}}};
}

Pass upsampledConvsPass() {
  return {.name = "upsampled-convs",
          .description = "Turns a 3x3 Conv of repeated pixels into a ConvTranspose of the pixels themselves.",
          .phase = Phase::Speed,
          .byDefault = false,
          .changesRounding = true,
          .rules = {{"upsampled-conv", {Op::Conv}, std::bind_front(convolveFirst, transposedConv)}}};
}

}  // namespace onnxfold::speed
