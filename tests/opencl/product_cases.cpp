#include <cmath>

#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/backend.h"
#include "tests/opencl/device_case.h"

namespace onnxfold {
namespace {

using enum ElementType;

Window randomWindow(Trial& trial) {
  Window window = Window::ofKernel({trial.between(2, 4), trial.between(1, 3)});
  for (size_t axis = 0; axis < 2; ++axis) {
    window.strides[axis] = trial.between(1, 2);
    window.dilations[axis] = trial.between(1, 2);
    window.padsBegin[axis] = trial.between(0, 2);
    window.padsEnd[axis] = trial.between(0, 2);
  }
  return window;
}

Window paddedWindow(Trial& trial, int64_t kernel) {
  Window window = Window::ofKernel({kernel, kernel});
  window.padsBegin = {trial.between(0, 2), trial.between(0, 2)};
  window.padsEnd = {trial.between(0, 2), trial.between(0, 2)};
  return window;
}

Shape randomImage(Trial& trial, int64_t channels) {
  return {trial.between(1, 3), channels, trial.between(9, 16), trial.between(9, 16)};
}

const Value& weightsOf(Trial& trial, const Shape& shape, ElementType type = Float) {
  return trial.weights(shape, type,
                       2 / std::sqrt(static_cast<double>(elementCount(shape)) / static_cast<double>(shape[0])));
}

const Value& convolved(Trial& trial, const Value& x, int64_t outputs, const ConvParams& params) {
  const Shape shape{outputs, shapeOf(x)[1] / params.group, params.window.kernel[0], params.window.kernel[1]};
  return trial.graph.add(Op::Conv, {&x, &weightsOf(trial, shape, x.type()), &trial.weights({outputs}, x.type())},
                         params);
}

void residualBlock(Trial& trial, const Value& x, int64_t outputs, const Window& window) {
  const Shape in = shapeOf(x);
  const Value& shortcut =
      imageInput(trial, {in[0], outputs, window.outputSize(0, in[2]).value(), window.outputSize(1, in[3]).value()});
  const Value& sum = trial.graph.add(Op::Add, {&convolved(trial, x, outputs, {window}), &shortcut});
  imageOutput(trial, trial.graph.add(Op::Relu, {&sum}));
}

void residualConv(Trial& trial) {
  const Value& x = imageInput(trial, randomImage(trial, 4 + evenSize(trial, 24)));
  residualBlock(trial, x, evenSize(trial, 160), randomWindow(trial));
}

void groupedConv(Trial& trial) {
  const int64_t groups = trial.between(2, 3);
  const Value& x = imageInput(trial, randomImage(trial, groups * raggedSize(trial, 20)));
  imageOutput(trial, convolved(trial, x, groups * raggedSize(trial, 40), {randomWindow(trial), groups}));
}

void firstLayer(Trial& trial) {
  const Value& x = trial.input(randomImage(trial, 3), Float16);
  imageOutput(trial, convolved(trial, x, evenSize(trial, 32), {randomWindow(trial)}));
}

void winograd(Trial& trial) {
  trial.tolerance = 3e-5;
  const Value& x = imageInput(trial, randomImage(trial, 28 + evenSize(trial, 16)));
  residualBlock(trial, x, 28 + evenSize(trial, 16), paddedWindow(trial, 3));
}

void depthwise(Trial& trial) {
  Window window = paddedWindow(trial, 3);
  window.strides = {1, 2};
  const int64_t channels = raggedSize(trial, 24);
  imageOutput(trial, convolved(trial, imageInput(trial, randomImage(trial, channels)), channels, {window, channels}));
}

void transposedConv(Trial& trial) {
  const ConvTransposeParams params{randomWindow(trial), 2, {0, 0}};
  const Shape shape{2 * evenSize(trial, 8), evenSize(trial, 8), params.window.kernel[0], params.window.kernel[1]};
  const Value& x = imageInput(trial, randomImage(trial, shape[0]));
  imageOutput(trial, trial.graph.add(Op::ConvTranspose, {&x, &weightsOf(trial, shape)}, params));
}

void batchedMatMul(Trial& trial) {
  const int64_t depth = raggedSize(trial, 70), heads = trial.between(2, 3);
  const Value& a = trial.input({2, heads, trial.between(2, 150), depth});
  trial.output(trial.graph.add(Op::MatMul, {&a, &trial.input({heads, depth, raggedSize(trial, 150)})}));
}

void flattenedGemm(Trial& trial) {
  const Shape image{trial.between(2, 5), evenSize(trial, 16), trial.between(2, 5), trial.between(1, 5)};
  const Value& x = trial.graph.add(Op::Flatten, {&imageInput(trial, image)}, AxisParams{1});
  const int64_t columns = raggedSize(trial, 40), depth = shapeOf(x)[1];
  const GemmParams params{.alpha = 0.5F, .beta = -2, .transB = trial.chance(0.5)};
  const Value& weights = weightsOf(trial, params.transB ? Shape{columns, depth} : Shape{depth, columns});
  trial.output(trial.graph.add(Op::Gemm, {&x, &weights, &trial.weights({columns})}, params));
}

void quantizedConv(Trial& trial, int64_t channels, int64_t outputs, const ConvParams& params) {
  trial.integerTolerance = 1;
  Builder& graph = trial.graph;
  const Shape shape{outputs, channels / params.group, params.window.kernel[0], params.window.kernel[1]};
  std::vector<float> scales(outputs);
  for (float& scale : scales) scale = static_cast<float>(trial.random.uniform(0.002, 0.004));
  const Operands inputs{&imageInput(trial, randomImage(trial, channels), UInt8),
                        &graph.scalar(Float, 0.02),
                        &trial.weights({}, UInt8),
                        &trial.weights(shape, Int8),
                        &graph.constant(Tensor::of({outputs}, scales)),
                        &trial.weights({outputs}, Int8),
                        &graph.scalar(Float, 0.1),
                        &graph.scalar(UInt8, 120),
                        &trial.weights({outputs}, Int32)};
  imageOutput(trial, graph.add(Op::QLinearConv, inputs, params));
}

void int8Conv(Trial& trial) {
  quantizedConv(trial, 4 + evenSize(trial, 12), evenSize(trial, 40), {randomWindow(trial)});
}

void int8Depthwise(Trial& trial) {
  Window window = randomWindow(trial);
  window.kernel = {2, 3};
  const int64_t channels = evenSize(trial, 24);
  quantizedConv(trial, channels, channels, {window, channels});
}

void int8MatMul(Trial& trial) {
  const int64_t depth = raggedSize(trial, 300), columns = evenSize(trial, 60);
  const Operands inputs{&trial.input({2, trial.between(1, 9), depth}, UInt8), &trial.weights({depth, columns}, Int8),
                        &trial.input({}, UInt8), &trial.weights({columns}, Int8)};
  trial.output(trial.graph.add(Op::MatMulInteger, inputs));
}

void attention(Trial& trial) {
  const int64_t shared = trial.between(1, 2), heads = shared * 2, size = evenSize(trial, 16);
  const int64_t queries = trial.between(2, 20), keys = raggedSize(trial, 20);
  const Operands inputs{&trial.input({2, queries, heads * size}), &trial.input({2, keys, shared * size}),
                        &trial.input({2, keys, shared * evenSize(trial, 16)}), &trial.input({2, heads, queries, keys})};
  const AttentionParams params{.causal = true, .queryHeads = heads, .keyValueHeads = shared, .softcap = 3};
  trial.output(trial.graph.add(Op::Attention, inputs, params));
}

}  // namespace

const Value& imageInput(Trial& trial, const Shape& shape, ElementType type) {
  const Value& stored = trial.input({shape[0], shape[2], shape[3], shape[1]}, type);
  return trial.graph.add(Op::Transpose, {&stored}, TransposeParams{{0, 3, 1, 2}});
}

void imageOutput(Trial& trial, const Value& image) {
  trial.output(trial.graph.add(Op::Transpose, {&image}, TransposeParams{{0, 2, 3, 1}}));
}

std::vector<DeviceCase> productCases() {
  constexpr int kTrials = 6;
  const std::string tiled = "tiled 64x128 (8x8)", split = "split 16x32 (4x4) in 8", direct = "direct 64x32 (4x4)";
  return {
      {{"conv with a residual", residualConv, {"Conv+Add+Relu"}, kTrials}, tiled},
      {{"grouped conv", groupedConv, {}, kTrials}, split},
      {{"float16 first layer", firstLayer, {}, kTrials}, direct},
      {{"winograd", winograd, {}, kTrials}, "winograd, " + direct},
      {{"depthwise", depthwise, {}, kTrials}, "depthwise 2x2"},
      {{"transposed conv", transposedConv, {}, kTrials}, direct},
      {{"batched matmul", batchedMatMul, {}, kTrials}, tiled},
      {{"flatten and gemm", flattenedGemm, {}, kTrials}, direct},
      {{"int8 conv", int8Conv, {}, kTrials}, direct},
      {{"int8 depthwise", int8Depthwise, {}, kTrials}, "depthwise 1x1"},
      {{"int8 matmul", int8MatMul, {}, kTrials}, split},
      {{"attention", attention, {"attention"}, kTrials, 23}},
  };
}

}  // namespace onnxfold
