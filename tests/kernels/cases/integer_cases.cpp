#include <cmath>

#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/backend.h"
#include "tests/kernels/cases/followers.h"
#include "tests/kernels/cases/shapes.h"

namespace onnxfold {
namespace {

using enum ElementType;

/// A tensor of bytes with its scale and zero point.
struct Quantized {
  const Value *data, *scale, *zero;
};

ElementType anyByte(Trial& trial) { return trial.oneOf({UInt8, Int8}); }

const Value& scales(Trial& trial, const Shape& shape, double around) {
  std::vector<double> values = trial.tensor(shape).toDoubles();
  for (double& value : values) value = around * std::exp2(value);
  return trial.graph.constant(Tensor::ofDoubles(Float, shape, values));
}

Quantized activations(Trial& trial, const Shape& shape, ElementType type) {
  return {&trial.inAnyLayout(shape, type), &scales(trial, {}, 0.02), &trial.weights({}, type)};
}

/// They cover the whole range, so that a sum of two products passes 16 bits.
Quantized weights(Trial& trial, const Shape& shape, int64_t columns, bool constant = true) {
  const ElementType type = anyByte(trial);
  const Shape own = trial.chance(0.5) ? Shape{columns} : Shape{};
  const Value& zero = trial.chance(0.4) ? trial.weights(own, type)
                                        : trial.graph.constant(Tensor::filled(type, own, type == Int8 ? 0 : 128));
  return {constant ? &trial.weights(shape, type) : &trial.inAnyLayout(shape, type), &scales(trial, own, 0.01), &zero};
}

/// For a sum of `depth` products, which then saturates now and then.
Quantized resultFor(Trial& trial, int64_t depth, ElementType type) {
  return {nullptr, &scales(trial, {}, 0.03 * std::sqrt(depth)), &trial.weights({}, type)};
}

const Value& dequantized(Trial& trial, const Quantized& x, int64_t axis = 0) {
  return addWith(trial, Op::DequantizeLinear, {x.data, x.scale, x.zero}, Attributes().setInt("axis", axis)).output();
}

/// The float operators round as they sum, so that a result near a tie may differ.
void outputQuantized(Trial& trial, const Value& value, const Quantized& y) {
  if (trial.chance(0.3)) return outputWithFollowers(trial, value, 1);
  const ActivationParams clamp = trial.oneOf<ActivationParams>({{}, {Op::Relu}, {Op::Clip, -0.5, 2}});
  const Value& clamped = clamp.op == Op::Identity ? value : trial.graph.add(clamp.op, {&value}, clamp);
  trial.output(trial.graph.add(Op::QuantizeLinear, {&clamped, y.scale, y.zero}));
  trial.integerTolerance = 1;
}

void outputSums(Trial& trial, const Value& sums, int64_t channelAxis) {
  if (trial.chance(0.5)) return trial.output(sums);
  const Value& floats = trial.graph.add(Op::Cast, {&sums}, CastParams{Float});
  outputWithFollowers(trial, trial.graph.add(Op::Mul, {&floats, &trial.input(Tensor::scalar(Float, 0x1p-17))}),
                      channelAxis);
}

void convolve(Trial& trial, int64_t groups, int64_t inPerGroup, int64_t outPerGroup, int64_t widestKernel) {
  const int64_t rank = trial.oneOf({1, 2, 2, 2}), columns = groups * outPerGroup;
  ConvParams params{Window::ofKernel(Ints(rank, 1)), groups};
  Window& window = params.window;
  Shape input{trial.between(1, 2), groups * inPerGroup}, filters{columns, inPerGroup};
  int64_t depth = inPerGroup;
  for (int64_t axis = 0; axis < rank; ++axis) {
    depth *= window.kernel[axis] = trial.between(1, widestKernel);
    window.strides[axis] = trial.oneOf({1, 1, 1, 2, 3});
    window.dilations[axis] = trial.oneOf({1, 1, 2});
    window.padsBegin[axis] = trial.between(0, widestKernel / 2);
    window.padsEnd[axis] = trial.between(0, widestKernel / 2);
    input.push_back(window.extent(axis) + trial.between(0, rank == 1 ? 130 : 9));
    filters.push_back(window.kernel[axis]);
  }
  const Quantized x = activations(trial, input, anyByte(trial)), w = weights(trial, filters, columns),
                  y = resultFor(trial, depth, anyByte(trial));
  const bool hasBias = trial.chance(0.7);
  switch (trial.between(0, 3)) {
    case 0: {
      const Value* zero = trial.chance(0.5) ? x.zero : &trial.input({}, x.data->type());
      return outputSums(trial, trial.graph.add(Op::ConvInteger, {x.data, w.data, zero, w.zero}, params), 1);
    }
    case 1: {
      const Operands inputs{&dequantized(trial, x), &dequantized(trial, w),
                            hasBias ? &trial.weights({columns}) : nullptr};
      return outputQuantized(trial, trial.graph.add(Op::Conv, inputs, params), y);
    }
    default: {
      const Value* bias = hasBias ? &trial.weights({columns}, Int32) : nullptr;
      const Value& result = trial.graph.add(
          Op::QLinearConv, {x.data, x.scale, x.zero, w.data, w.scale, w.zero, y.scale, y.zero, bias}, params);
      if (trial.chance(0.6)) return trial.output(result);
      trial.output(trial.graph.add(Op::Concat, {&trial.input(shapeOf(result), result.type()), &result}, AxisParams{1}));
    }
  }
}

void convolution(Trial& trial) {
  const int64_t groups = trial.oneOf({1, 1, 1, 3}), inputs = trial.between(1, trial.chance(0.3) ? 5 : 40);
  convolve(trial, groups, inputs, trial.between(1, 80 / groups), trial.oneOf({1, 3}));
}

void depthwise(Trial& trial) { convolve(trial, trial.between(1, 140), 1, 1, 5); }

void product(Trial& trial) {
  const int64_t depth = trial.between(1, 150), columns = trial.between(1, 140), batch = trial.between(1, 2);
  const Quantized a =
      activations(trial, {batch, trial.between(1, trial.chance(0.15) ? 170 : 20), depth}, anyByte(trial));
  const Shape shape = trial.chance(0.3) ? Shape{batch, depth, columns} : Shape{depth, columns};
  const Quantized b = weights(trial, shape, columns, trial.chance(0.7)), y = resultFor(trial, depth, anyByte(trial));
  switch (trial.between(0, 2)) {
    case 0:
      return outputSums(
          trial, trial.graph.add(Op::MatMulInteger, {a.data, b.data, &trial.input({}, a.data->type()), b.zero}), 2);
    case 1:
      return outputQuantized(trial, trial.graph.add(Op::MatMul, {&dequantized(trial, a), &dequantized(trial, b, -1)}),
                             y);
    default:
      trial.output(
          trial.graph.add(Op::QLinearMatMul, {a.data, a.scale, a.zero, b.data, b.scale, b.zero, y.scale, y.zero}));
  }
}

void productToFloats(Trial& trial) {
  const int64_t depth = trial.between(1, 150), columns = trial.between(1, 140);
  const Quantized a = activations(trial, {trial.between(1, 20), depth}, anyByte(trial));
  const Quantized b = weights(trial, {depth, columns}, columns);
  outputWithFollowers(trial, trial.graph.add(Op::MatMul, {&dequantized(trial, a), &dequantized(trial, b, 1)}), 1);
}

void gemm(Trial& trial) {
  const int64_t depth = trial.between(1, 150), columns = trial.between(1, 140);
  const GemmParams params{.transB = trial.chance(0.5)};
  const Quantized a = activations(trial, {trial.between(1, 9), depth}, anyByte(trial));
  const Quantized b = weights(trial, params.transB ? Shape{columns, depth} : Shape{depth, columns}, columns);
  const Quantized y = resultFor(trial, depth, a.data->type());
  if (trial.chance(0.4)) {
    const Operands inputs{&dequantized(trial, a), &dequantized(trial, b, params.transB ? 0 : 1),
                          &trial.weights({columns})};
    return outputQuantized(trial, trial.graph.add(Op::Gemm, inputs, params), y);
  }
  Operands inputs{a.data, a.scale, a.zero, b.data, b.scale, b.zero, &trial.weights({columns}, Int32)};
  if (trial.chance(0.6)) inputs.insert(inputs.end(), {y.scale, y.zero});
  trial.output(trial.graph.add(Op::QGemm, inputs, params));
}

void scaledProduct(Trial& trial) {
  const int64_t depth = trial.between(1, 150), columns = trial.between(1, 140);
  const Shape shape{trial.between(1, 2), trial.between(1, 20), depth};
  const Quantized a = activations(trial, shape, anyByte(trial)),
                  b = weights(trial, {depth, columns}, columns, trial.chance(0.8));
  const Value *bias = trial.chance(0.7) ? &trial.weights({columns}) : nullptr,
              *scale = &trial.input(Tensor::scalar(Float, 0.02));
  trial.output(trial.graph.add(Op::MatMulIntegerToFloat, {a.data, b.data, scale, b.scale, a.zero, b.zero, bias}));
  outputWithFollowers(
      trial, trial.graph.add(Op::DynamicQuantizeMatMul, {&trial.inAnyLayout(shape), b.data, b.scale, b.zero, bias}), 2);
}

void conversions(Trial& trial) {
  const Shape shape = anyShape(trial, trial.between(1, 4));
  const int64_t axis = trial.between(0, std::ssize(shape) - 1);
  const Shape own = trial.chance(0.5) ? Shape{shape[axis]} : Shape{};
  const ElementType type = anyByte(trial);
  const Quantized x{&trial.inAnyLayout(shape, type), &scales(trial, own, 0.005), &trial.weights(own, type)};
  const Value& floats = trial.inAnyLayout(shape, Float, trial.chance(0.3));
  trial.output(dequantized(trial, x, axis));
  trial.output(
      addWith(trial, Op::QuantizeLinear, {&floats, x.scale, x.zero}, Attributes().setInt("axis", axis)).output());
  const Value& dynamic =
      trial.chance(0.3) ? trial.graph.add(Op::Floor, {&trial.graph.add(Op::Abs, {&floats})}) : floats;
  const Node& node = addWith(trial, Op::DynamicQuantizeLinear, {&dynamic}, {}, 3);
  for (size_t i = 0; i < 3; ++i) trial.output(node.output(i));
  trial.tolerance = 0;
}

void elementwise(Trial& trial) {
  const ElementType type = anyByte(trial);
  const Shape shape = anyShape(trial, trial.between(1, 4));
  const Quantized a = activations(trial, shape, type), b = activations(trial, broadcastable(trial, shape), type),
                  y = resultFor(trial, 1, type);
  for (Op op : {Op::QLinearAdd, Op::QLinearMul}) {
    trial.output(trial.graph.add(op, {a.data, a.scale, a.zero, b.data, b.scale, b.zero, y.scale, y.zero}));
  }
  for (Op op : {Op::QLinearSigmoid, Op::QLinearLeakyRelu})
    trial.output(trial.graph.add(op, {a.data, a.scale, a.zero, y.scale, y.zero}));
  const Value& sum = trial.graph.add(Op::Add, {&dequantized(trial, a), &dequantized(trial, b)});
  const Value& clamped = trial.chance(0.5) ? sum : trial.graph.add(Op::Relu, {&sum});
  trial.output(trial.graph.add(Op::QuantizeLinear, {&clamped, y.scale, y.zero}));
}

void pools(Trial& trial) {
  const Quantized x = activations(
      trial, {trial.between(1, 2), trial.between(1, 70), trial.between(3, 9), trial.between(3, 9)}, anyByte(trial));
  PoolParams params{Window::ofKernel({trial.between(2, 3), trial.between(2, 3)})};
  params.window.strides = {trial.between(1, 2), trial.between(1, 2)};
  params.window.padsBegin = params.window.padsEnd = {trial.between(0, 1), trial.between(0, 1)};
  trial.output(trial.graph.add(Op::MaxPool, {x.data}, params));
  const Quantized y = trial.chance(0.3) ? x : resultFor(trial, 1, x.data->type());
  params.countIncludePad = trial.chance(0.5);
  params.window.ceilMode = trial.chance(0.3);
  trial.integerTolerance = 1;
  outputQuantized(trial, trial.graph.add(Op::AveragePool, {&dequantized(trial, x)}, params),
                  resultFor(trial, 1, anyByte(trial)));
  params.channelsLast = trial.chance(0.4) && shapeOf(*x.data)[1] > 2;
  for (Op op : {Op::QLinearAveragePool, Op::QLinearGlobalAveragePool})
    trial.output(trial.graph.add(op, {x.data, x.scale, x.zero, y.scale, y.zero}, params));
}

/// Nodes that only pick elements give the same bytes when they work on bytes.
void moves(Trial& trial) {
  const ElementType type = anyByte(trial);
  const int64_t axis = trial.oneOf({1, 1, 2, 3});
  Shape shape{trial.between(1, 2), trial.between(1, 40), trial.between(2, 7), trial.between(2, 7)};
  const Quantized y = resultFor(trial, 1, type);
  Operands parts, inputs{y.scale, y.zero};
  for (int64_t count = trial.between(1, 4); count > 0; --count) {
    shape[axis] = trial.between(2, 40);
    Quantized x = activations(trial, shape, type);
    if (trial.chance(0.4)) x = {x.data, y.scale, y.zero};
    parts.push_back(&dequantized(trial, x));
    inputs.insert(inputs.end(), {x.data, x.scale, x.zero});
  }
  trial.output(trial.graph.add(Op::QLinearConcat, inputs, AxisParams{axis}));
  const Value* moved = &trial.graph.add(Op::Concat, parts, AxisParams{axis});
  if (trial.chance(0.5)) moved = &trial.graph.add(Op::MaxPool, {moved}, PoolParams{Window::ofKernel({2, 2})});
  if (trial.chance(0.5)) moved = &trial.graph.add(Op::Transpose, {moved}, TransposeParams{{0, 2, 3, 1}});
  if (trial.chance(0.2)) trial.output(*moved);
  for (const Value* value : {moved, parts[0]})
    trial.output(trial.graph.add(Op::QuantizeLinear, {value, y.scale, y.zero}));
}

void resize(Trial& trial) {
  ResizeParams params{trial.oneOf({ResizeParams::Mode::Nearest, ResizeParams::Mode::Linear})};
  params.scales = {1, 1, trial.oneOf({0.5F, 2.F, 4.F}), 2};
  const Shape shape{1, trial.between(1, 40), trial.between(2, 9), trial.between(2, 9)};
  trial.output(trial.graph.add(Op::Resize, {&trial.inAnyLayout(shape, anyByte(trial))}, params));
}

void softmaxAndWhere(Trial& trial) {
  const ElementType type = anyByte(trial);
  const Shape shape = anyShape(trial, trial.between(1, 4));
  const Quantized a = activations(trial, shape, type), b = activations(trial, broadcastable(trial, shape), type),
                  y = resultFor(trial, 1, type);
  trial.output(trial.graph.add(Op::QLinearWhere, {&trial.inAnyLayout(shape, Bool), a.data, a.scale, a.zero, b.data,
                                                  b.scale, b.zero, y.scale, y.zero}));
  trial.output(trial.graph.add(Op::QLinearSoftmax, {a.data, a.scale, a.zero, &scales(trial, {}, 0.002), y.zero},
                               SoftmaxParams{trial.between(0, std::ssize(shape) - 1)}));
  trial.integerTolerance = 1;
}

void blockGather(Trial& trial) {
  const ElementType type = trial.oneOf({UInt8, UInt8, Int4, UInt4});
  const int64_t bits = type == UInt8 ? trial.oneOf({2, 4, 8}) : 4, perByte = type == UInt8 ? 8 / bits : 1;
  const int64_t rows = trial.between(1, 20), stored = trial.between(1, 150), blockSize = trial.oneOf({16, 32, 128});
  const int64_t blocks = ceilDiv(stored * perByte, blockSize);
  const Shape picks{trial.between(1, 2), trial.between(1, 9)};
  Ints indices(elementCount(picks));
  for (int64_t& index : indices) index = trial.between(-rows, rows - 1);
  const Operands inputs{&trial.weights({rows, stored}, type),
                        &trial.input(Tensor::ofInts(trial.oneOf({Int32, Int64}), picks, indices)),
                        &trial.weights({rows, blocks}, trial.oneOf({Float, Float, Float16})),
                        trial.chance(0.5) ? &trial.weights({rows, ceilDiv(blocks, perByte)}, type) : nullptr};
  trial.output(addWith(trial, Op::GatherBlockQuantized, inputs,
                       Attributes().setInt("bits", bits).setInt("block_size", blockSize))
                   .output());
  trial.tolerance = 0;
}

const KernelCases kCases = {
    {"int8 convolution",
     convolution,
     {"QLinearConv: int8 gemm", "ConvInteger+Cast+Mul", "QuantizeLinear: int8 gemm"},
     60},
    {"int8 depthwise",
     depthwise,
     {"QLinearConv: int8 depthwise", "QuantizeLinear: int8 depthwise", "Sub: elementwise"},
     60},
    {"int8 product", product, {"QLinearMatMul: int8 gemm", "MatMulInteger+Cast+Mul", "QuantizeLinear: int8 gemm"}, 50},
    {"int8 product to floats", productToFloats, {"int8 gemm"}},
    {"int8 gemm", gemm, {"QGemm: int8 gemm", "QuantizeLinear: int8 gemm"}},
    {"int8 scaled product", scaledProduct, {"MatMulIntegerToFloat: int8 gemm", "DynamicQuantizeMatMul+"}},
    {"int8 conversions",
     conversions,
     {"DequantizeLinear: elementwise", "QuantizeLinear: elementwise", "range, then elementwise"},
     30},
    {"int8 elementwise", elementwise, {"QLinearAdd: elementwise", "Add+QuantizeLinear: elementwise"}},
    {"int8 pools", pools, {"MaxPool: int8 pool", "GlobalAveragePool+QuantizeLinear: int8 pool"}, 40},
    {"int8 moves", moves, {"MaxPool: int8 pool", "QuantizeLinear: elementwise"}, 40},
    {"int8 softmax and where", softmaxAndWhere, {"Where: typed elementwise", "Softmax: along rows"}},
    {"int8 resize", resize, {"resize"}, 10},
    {"block gather", blockGather, {"gather, 2-bit table", "gather, 4-bit table", "gather, 8-bit table"}, 40},
};

}  // namespace
}  // namespace onnxfold
