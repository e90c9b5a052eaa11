#include "core/builder/layers.h"

#include <cmath>

#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"

namespace onnxfold::layers {
namespace {

constexpr double kBias = 0.1;

size_t spatialAxes(const Stream& stream) {
  const int64_t rank = stream.value().rank().value_or(0);
  require(rank >= 3, describe(stream.value().facts()), " has no spatial axes");
  return rank - 2;
}

Window squareWindow(const Stream& stream, int64_t kernel, int64_t stride, int64_t pads) {
  Window window = Window::ofKernel(Ints(spatialAxes(stream), kernel));
  window.strides.assign(window.rank(), stride);
  window.padsBegin = window.padsEnd = Ints(window.rank(), pads);
  return window;
}

/// He's initialization: a Relu after it gives the input's second moment back.
const Value& filters(Stream& stream, const Shape& shape) {
  const double bound = std::sqrt(6.0 / static_cast<double>(elementCount(std::span(shape).subspan(1))));
  return stream.weights(shape, -bound, bound);
}

const Value& pool(Stream& stream, Op op, int64_t kernel, int64_t stride) {
  return stream.builder().add(op, {&stream.value()}, PoolParams{squareWindow(stream, kernel, stride, 0)});
}

}  // namespace

const Value& Scope::addTo(Stream& stream) const {
  stream.builder().setScope(name);
  return stream.value();
}

const Value& Pad::addTo(Stream& stream) const {
  PadParams params{PadMode::Constant, {0, 0}, {0, 0}};
  params.begin.insert(params.begin.end(), spatialAxes(stream), Dim(before));
  params.end.insert(params.end.end(), spatialAxes(stream), Dim(after));
  return stream.builder().add(Op::Pad, {&stream.value()}, params);
}

const Value& Conv::addTo(Stream& stream) const {
  const bool isDepthwise = channels_ == 0;
  const ConvParams params{squareWindow(stream, kernel_, stride_, pads_), isDepthwise ? stream.channels() : 1};
  Shape shape{isDepthwise ? stream.channels() : channels_, stream.channels() / params.group};
  shape.insert(shape.end(), params.window.rank(), kernel_);
  Operands inputs{&stream.value(), &filters(stream, shape)};
  if (hasBias_) inputs.push_back(&stream.weights({shape[0]}, -kBias, kBias));
  return stream.builder().add(Op::Conv, inputs, params);
}

const Value& BatchNorm::addTo(Stream& stream) const {
  const Shape shape{stream.channels()};
  const Operands inputs{&stream.value(), &stream.weights(shape, 0.8 * gain, 1.2 * gain),
                        &stream.weights(shape, -kBias, kBias), &stream.weights(shape, -kBias, kBias),
                        &stream.weights(shape, 0.8, 1.2)};
  return stream.builder().add(Op::BatchNormalization, inputs, BatchNormParams());
}

const Value& Relu::addTo(Stream& stream) const { return stream.builder().add(Op::Relu, {&stream.value()}); }

const Value& Relu6::addTo(Stream& stream) const {
  return stream.builder().add(Op::Clip, {&stream.value()}, ActivationParams{Op::Clip, 0, 6});
}

const Value& MaxPool::addTo(Stream& stream) const { return pool(stream, Op::MaxPool, kernel, stride); }

const Value& AveragePool::addTo(Stream& stream) const { return pool(stream, Op::AveragePool, kernel, stride); }

const Value& GlobalAveragePool::addTo(Stream& stream) const {
  return stream.builder().add(Op::GlobalAveragePool, {&stream.value()});
}

const Value& Flatten::addTo(Stream& stream) const {
  return stream.builder().add(Op::Flatten, {&stream.value()}, AxisParams{1});
}

const Value& Dense::addTo(Stream& stream) const {
  GemmParams params;
  params.transB = true;
  const Operands inputs{&stream.value(), &filters(stream, {features, stream.channels()}),
                        &stream.weights({features}, -kBias, kBias)};
  return stream.builder().add(Op::Gemm, inputs, params);
}

const Value& Add::addTo(Stream& stream) const {
  return stream.builder().add(Op::Add, {&stream.value(), &other.value()});
}

const Value& Concat::addTo(Stream& stream) const {
  Operands inputs;
  for (const Stream& branch : branches) inputs.push_back(&branch.value());
  return stream.builder().add(Op::Concat, inputs, AxisParams{1});
}

}  // namespace onnxfold::layers
