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
  const Shape out{in[0], outputs, window.outputSize(0, in[2]).value(), window.outputSize(1, in[3]).value()};
  const Value& shortcut = imageInput(trial, out, x.type());
  const Value& sum = trial.graph.add(Op::Add, {&convolved(trial, x, outputs, {window}), &shortcut});
  imageOutput(trial, trial.graph.add(Op::Relu, {&sum}));
}

void residualConv(Trial& trial) {
  const Value& x = imageInput(trial, randomImage(trial, 4 + evenSize(trial, 24)));
  residualBlock(trial, x, evenSize(trial, 160), randomWindow(trial));
}

/// Deep enough to be split in parts, and in runs of 16 bytes.
template <ElementType kType>
void deepConv(Trial& trial) {
  const Value& x = imageInput(trial, randomImage(trial, 8 * trial.between(22, 26)), kType);
  residualBlock(trial, x, 2 * evenSize(trial, 80), paddedWindow(trial, 3));
}

template <ElementType kType>
void alignedMatMul(Trial& trial) {
  const int64_t depth = trial.chance(0.5) ? 2 * evenSize(trial, 150) : 64 * trial.between(1, 5);
  const Value& a = trial.input({2, trial.between(2, 150), depth}, kType);
  trial.output(trial.graph.add(Op::MatMul, {&a, &trial.input({2, depth, 2 * evenSize(trial, 80)}, kType)}));
}

/// Infinities must stay what they are in a plain sum, and numbers at either end of the range must keep their digits.
void extremeMatMul(Trial& trial) {
  const Shape shape{trial.between(20, 70), evenSize(trial, 40)};
  const double scale = trial.oneOf({1e-30, 1.0, 1e30});
  std::vector<double> values = trial.tensor(shape, Float, scale).toDoubles();
  for (const double extreme : {HUGE_VAL, -HUGE_VAL, std::nan("")})
    values[trial.between(0, std::ssize(values) - 1)] = extreme;
  const Value& a = trial.input(Tensor::ofDoubles(Float, shape, values));
  trial.output(trial.graph.add(Op::MatMul, {&a, &trial.weights({shape[1], evenSize(trial, 70)}, Float, 1 / scale)}));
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

template <int kKernel, int kStride>
void depthwise(Trial& trial) {
  Window window = paddedWindow(trial, kKernel);
  window.strides = {1, kStride};
  const int64_t channels = raggedSize(trial, 24);
  imageOutput(trial, convolved(trial, imageInput(trial, randomImage(trial, channels)), channels, {window, channels}));
}

void transposedConv(Trial& trial) {
  const ConvTransposeParams params{randomWindow(trial), 2, {0, 0}};
  const Shape shape{2 * evenSize(trial, 8), evenSize(trial, 8), params.window.kernel[0], params.window.kernel[1]};
  const Value& x = imageInput(trial, randomImage(trial, shape[0]));
  imageOutput(trial, trial.graph.add(Op::ConvTranspose, {&x, &weightsOf(trial, shape)}, params));
}

template <ElementType kType>
void batchedMatMul(Trial& trial) {
  const int64_t depth = raggedSize(trial, 70), heads = trial.between(2, 3);
  const Value& a = trial.input({2, heads, trial.between(2, 150), depth}, kType);
  trial.output(trial.graph.add(Op::MatMul, {&a, &trial.input({heads, depth, raggedSize(trial, 150)}, kType)}));
}

/// As PyTorch writes a transformer whose first axis is the sequence.
void behindViews(Trial& trial) {
  Builder& graph = trial.graph;
  const int64_t tokens = trial.between(2, 20), depth = evenSize(trial, 40), columns = evenSize(trial, 40);
  const Value& x =
      graph.add(Op::Gemm, {&trial.input({tokens * 3, depth}), &trial.weights({depth, columns})}, GemmParams{});
  const Value& erf = graph.add(Op::Erf, {&graph.add(Op::Div, {&x, &graph.scalar(Float, std::sqrt(2.0))})});
  const Value& gelu = graph.add(Op::Mul, {&x, &graph.add(Op::Add, {&erf, &graph.scalar(Float, 1)})});
  const Value& split = graph.add(Op::Reshape, {&gelu}, ReshapeParams{{tokens, 3, columns}});
  const Value& batchFirst = graph.add(Op::Transpose, {&split}, TransposeParams{{1, 0, 2}});
  trial.output(graph.add(Op::Add, {&batchFirst, &trial.input({3, tokens, columns})}));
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
      {{"depthwise", depthwise<3, 2>, {}, kTrials}, "depthwise 2x2"},
      {{"wide depthwise", depthwise<5, 1>, {}, kTrials}},
      {{"gelu and a residual behind views", behindViews, {"Gemm+Div+Erf+Add+Mul+Reshape+Transpose+Add"}, kTrials}},
      {{"transposed conv", transposedConv, {}, kTrials}, direct},
      {{"batched matmul", batchedMatMul<Float>, {}, kTrials}, tiled},
      {{"flatten and gemm", flattenedGemm, {}, kTrials}, direct},
      {{"int8 conv", int8Conv, {}, kTrials}, direct},
      {{"int8 depthwise", int8Depthwise, {}, kTrials}, "depthwise 1x1"},
      {{"int8 matmul", int8MatMul, {}, kTrials}, split},
  };
}

std::vector<KernelCase> tileCases() {
  constexpr int kTrials = 3;
  return {
      {"conv with a residual", residualConv, {}, kTrials},
      {"grouped conv", groupedConv, {}, kTrials},
      {"transposed conv", transposedConv, {}, kTrials},
      {"deep conv", deepConv<Float>, {}, kTrials},
      {"batched matmul", batchedMatMul<Float>, {}, kTrials},
      {"aligned matmul", alignedMatMul<Float>, {}, kTrials},
      {"extreme matmul", extremeMatMul, {}, 2 * kTrials},
      {"int8 matmul", int8MatMul, {}, kTrials},
      {"float16 first layer", firstLayer, {}, kTrials},
      {"float16 deep conv", deepConv<Float16>, {}, kTrials},
      {"float16 batched matmul", batchedMatMul<Float16>, {}, kTrials},
      {"float16 aligned matmul", alignedMatMul<Float16>, {}, kTrials},
  };
}

}  // namespace onnxfold
