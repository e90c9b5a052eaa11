#include <cmath>

#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "runtime/backend/backend.h"
#include "tests/kernels/cases/followers.h"

namespace onnxfold {
namespace {

struct Layer {
  int64_t groups = 1, groupInputs = 1, groupOutputs = 1;
  Window window;
  /// Raised where the window needs more.
  Ints sizes;
  bool withNans = true, computesWeights = false;
  double chanceOfHalves = 0.1;
};

Window randomWindow(Trial& trial, int64_t rank, int64_t largestKernel) {
  Window window = Window::ofKernel(Ints(rank, 1));
  for (int64_t axis = 0; axis < rank; ++axis) {
    window.kernel[axis] = trial.between(1, largestKernel);
    window.strides[axis] = trial.oneOf({1, 1, 2, 3});
    window.dilations[axis] = trial.oneOf({1, 1, 1, 2});
    window.padsBegin[axis] = trial.between(0, window.kernel[axis]);
    window.padsEnd[axis] = trial.between(0, window.kernel[axis]);
  }
  return window;
}

Ints randomSizes(Trial& trial, int64_t rank, int64_t largest) {
  Ints sizes(rank);
  for (int64_t& size : sizes) size = trial.between(1, largest);
  return sizes;
}

const Value& addConv(Trial& trial, const Value& x, const Layer& layer) {
  Shape shape{layer.groups * layer.groupOutputs, layer.groupInputs};
  shape.insert(shape.end(), layer.window.kernel.begin(), layer.window.kernel.end());
  const double scale = 2 / std::sqrt(static_cast<double>(elementCount(shape)) / static_cast<double>(shape[0]));
  const auto operand = [&](const Tensor& tensor) {
    return layer.computesWeights ? &trial.input(tensor) : &trial.graph.constant(tensor);
  };
  Operands inputs{&x, operand(trial.tensor(shape, x.type(), scale))};
  if (trial.chance(0.7)) inputs.push_back(operand(trial.tensor({shape[0]}, x.type())));
  return trial.graph.add(Op::Conv, inputs, ConvParams{layer.window, layer.groups});
}

const Value& inputOf(Trial& trial, const Layer& layer) {
  Shape shape{trial.oneOf({1, 1, 2}), layer.groups * layer.groupInputs};
  const Window& window = layer.window;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    shape.push_back(std::max(layer.sizes[axis], window.extent(axis) - window.padsBegin[axis] - window.padsEnd[axis]));
  }
  const ElementType type = trial.chance(layer.chanceOfHalves) ? ElementType::Float16 : ElementType::Float;
  return trial.inAnyLayout(shape, type, layer.withNans && trial.chance(0.3));
}

void convolve(Trial& trial, const Layer& layer) {
  outputWithFollowers(trial, addConv(trial, inputOf(trial, layer), layer), 1);
}

void pointwise(Trial& trial) {
  convolve(trial,
           {1, trial.between(1, 70), trial.between(1, 150), Window::ofKernel({1, 1}), randomSizes(trial, 2, 12)});
}

void anyWindow(Trial& trial) {
  const int64_t rank = trial.oneOf({1, 2, 2, 2, 3});
  Layer layer{trial.oneOf({1, 1, 2, 3}), trial.between(1, 20), trial.between(1, 40),
              randomWindow(trial, rank, rank == 3 ? 2 : 4), randomSizes(trial, rank, rank == 3 ? 5 : 12)};
  layer.computesWeights = trial.chance(0.2);
  convolve(trial, layer);
}

void autoPadded(Trial& trial) {
  Window window = Window::ofKernel(randomSizes(trial, 2, 4));
  window.strides = randomSizes(trial, 2, 2);
  window.autoPad = trial.oneOf({AutoPad::SameUpper, AutoPad::SameLower, AutoPad::Valid});
  convolve(trial, {1, trial.between(1, 12), trial.between(1, 20), window, randomSizes(trial, 2, 9)});
}

/// More depth than one block holds, within a tap or across taps.
void deep(Trial& trial) {
  const int64_t kernel = trial.between(1, 2);
  convolve(trial, {1, trial.oneOf({200, 530, 1100}), trial.between(1, 70), Window::ofKernel({kernel, kernel}),
                   randomSizes(trial, 2, 5)});
}

void firstLayer(Trial& trial) {
  const int64_t kernel = trial.oneOf({3, 4, 7}), stride = trial.oneOf({1, 2, 4}), pad = trial.between(0, kernel / 2);
  const Window window{{kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad}, {kernel / 2, kernel / 2}};
  convolve(trial, {1, trial.oneOf({1, 3, 3, 4}), trial.oneOf({8, 16, 24, 32}), window, randomSizes(trial, 2, 24)});
}

/// Rows so long that some blocks touch no padding, and windows deeper than one block of weights.
void wideFirstLayer(Trial& trial) {
  const int64_t kernel = trial.oneOf({3, 3, 14}), stride = kernel == 3 ? trial.between(1, 2) : kernel,
                pad = trial.between(0, 1);
  const Window window{{kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
  convolve(trial,
           {trial.oneOf({1, 1, 2}), 3, trial.between(1, 20), window, {trial.between(3, 6), trial.between(120, 260)}});
}

void halves(Trial& trial) {
  const Window window = trial.chance(0.3) ? Window::ofKernel({1, 1}) : randomWindow(trial, 2, 3);
  convolve(trial, {trial.oneOf({1, 1, 2}), trial.oneOf({3, 12, 70}), trial.between(1, 90), window,
                   randomSizes(trial, 2, 9), true, false, 1});
}

Layer depthwiseLayer(Trial& trial, int64_t channels) {
  Window window = randomWindow(trial, 2, 4);
  if (trial.chance(0.8)) {
    const int64_t kernel = trial.oneOf({3, 5, 7}), stride = trial.between(1, 2), dilation = trial.oneOf({1, 1, 1, 2});
    const auto pad = [&] { return trial.oneOf({kernel / 2, kernel / 2, kernel / 2 - 1, kernel - 1}) * dilation; };
    window = {{kernel, kernel}, {stride, stride}, {dilation, dilation}, {pad(), pad()}, {pad(), pad()}};
  }
  return {channels, 1, 1, window, {trial.between(1, 10), trial.between(1, 36)}};
}

void depthwise(Trial& trial) { convolve(trial, depthwiseLayer(trial, trial.between(2, 40))); }

/// The block of MobileNet v2.
void expandThenDepthwise(Trial& trial) {
  const Layer second = depthwiseLayer(trial, trial.between(20, 140));
  const Layer first{1,
                    trial.between(4, 16),
                    second.groups,
                    Window::ofKernel({1, 1}),
                    {std::max(second.window.extent(0), trial.between(1, 16)),
                     std::max(second.window.extent(1), trial.between(1, 16))}};
  const Value& expanded = addConv(trial, inputOf(trial, first), first);
  outputWithFollowers(trial,
                      addConv(trial, trial.graph.add(trial.oneOf({Op::Relu, Op::HardSwish}), {&expanded}), second), 1);
}

/// Winograd's method spreads a NaN over its tile, so there is none here.
void threeByThree(Trial& trial) {
  Window window = Window::ofKernel({3, 3});
  window.padsBegin = {trial.between(0, 2), trial.between(0, 2)};
  window.padsEnd = {trial.between(0, 2), trial.between(0, 2)};
  const int64_t size = trial.oneOf({5, 7, 14, 22});
  convolve(trial, {1, trial.between(20, 40), trial.between(20, 72), window, {size + trial.between(0, 3), size}, false});
}

void otherWinogradWindows(Trial& trial) {
  Window window = Window::ofKernel(trial.oneOf<Ints>({{5, 5}, {1, 7}, {7, 1}, {1, 3}, {3, 1}, {3}}));
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    window.padsBegin[axis] = trial.between(0, window.kernel[axis] / 2 + 1);
    window.padsEnd[axis] = window.kernel[axis] / 2;
  }
  const Ints sizes =
      window.rank() == 1 ? Ints{trial.between(60, 200)} : Ints{trial.between(9, 13), trial.between(9, 13)};
  convolve(trial, {1, trial.between(40, 60), trial.between(40, 72), window, sizes, false});
}

void fused(Trial& trial) {
  const int64_t channels = trial.between(2, 30), groups = trial.oneOf<int64_t>({1, channels});
  const Shape shape{1, channels, trial.between(1, 9), trial.between(1, 9)};
  Operands inputs{&trial.input(shape), &trial.weights({channels, channels / groups, 3, 3}), &trial.weights({channels})};
  if (trial.chance(0.6)) inputs.push_back(&trial.input(shape));
  const auto activation = trial.oneOf<ActivationParams>({{Op::Relu}, {Op::LeakyRelu, 0.25}, {Op::Clip, -1, 2}});
  const Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  trial.output(trial.graph.add(Op::FusedConv, inputs, ConvParams{window, groups, activation}));
}

void transposed(Trial& trial) {
  const int64_t rank = trial.between(1, 2), groups = trial.oneOf({1, 1, 2}), outputs = trial.between(1, 70);
  ConvTransposeParams params{randomWindow(trial, rank, 4), groups};
  Shape shape{trial.between(1, 2), groups * trial.between(1, 12)}, weights{shape[1], outputs};
  for (int64_t axis = 0; axis < rank; ++axis) {
    Window& window = params.window;
    window.padsBegin[axis] = trial.between(0, (window.extent(axis) - 1) / 2);
    window.padsEnd[axis] = trial.between(0, (window.extent(axis) - 1) / 2);
    params.outputPadding.push_back(trial.between(0, window.strides[axis] - 1));
    shape.push_back(trial.between(1, rank == 1 ? 110 : 7));
    weights.push_back(window.kernel[axis]);
  }
  const ElementType type = trial.chance(0.2) ? ElementType::Float16 : ElementType::Float;
  Operands inputs{&trial.inAnyLayout(shape, type, trial.chance(0.3)), &trial.weights(weights, type, 0.3)};
  if (trial.chance(0.7)) inputs.push_back(&trial.weights({groups * outputs}, type));
  outputWithFollowers(trial, trial.graph.add(Op::ConvTranspose, inputs, params), 1);
}

/// The last layer of a decoder that draws a mask.
void transposedInBlocks(Trial& trial) {
  const int64_t side = trial.between(2, 3), inputs = trial.between(1, 24), outputs = trial.between(1, 3);
  ConvTransposeParams params{Window::ofKernel({side, side})};
  params.window.strides = {side, side};
  params.outputPadding = {0, trial.oneOf({0, 0, 0, 1})};
  const Operands operands{&trial.inAnyLayout({trial.between(1, 2), inputs, trial.between(1, 9), trial.between(1, 9)}),
                          &trial.weights({inputs, outputs, side, side}),
                          trial.chance(0.7) ? &trial.weights({outputs}) : nullptr};
  outputWithFollowers(trial, trial.graph.add(Op::ConvTranspose, operands, params), 1);
}

const KernelCases kCases = {
    {"conv pointwise", pointwise, {"pointwise"}},
    {"conv any window", anyWindow, {"indirect", "direct"}, 60},
    {"conv auto_pad", autoPadded, {"indirect", "direct"}},
    {"conv deep", deep, {"pointwise", "indirect"}, 12},
    {"conv first layer", firstLayer, {"direct from NCHW"}},
    {"conv wide first layer", wideFirstLayer, {"direct from NCHW"}},
    {"conv float16", halves, {"pointwise, float16 weights", "indirect, float16 weights", "NCHW, float16 weights"}, 30},
    {"conv depthwise", depthwise, {"depthwise 3x3", "depthwise 5x5", "depthwise 7x7"}, 80},
    {"conv expand and depthwise", expandThenDepthwise, {"pointwise and depthwise"}, 30},
    {"conv winograd", threeByThree, {"winograd 2x2", "winograd 4x4"}, 18},
    {"conv winograd, other windows",
     otherWinogradWindows,
     {"winograd 2x2", "winograd 1x2", "winograd 2x1", "winograd 1x4", "winograd 4x1"},
     24},
    {"conv fused", fused, {"depthwise"}},
    {"conv transposed", transposed, {"transposed"}, 40},
    {"conv transposed in blocks", transposedInBlocks, {"DepthToSpace: copy"}},
};

}  // namespace
}  // namespace onnxfold
