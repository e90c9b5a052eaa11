// Kernels write straight into the results of Concats, and their other readers find them there.
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/backend.h"
#include "tests/kernels/harness/kernel_case.h"

namespace onnxfold {
namespace {

/// A value that differs from `x` at most in its channels, from one of the kinds of kernel.
const Value& layerOn(Trial& trial, const Value& x, bool keepsChannels) {
  Builder& graph = trial.graph;
  const Shape shape = shapeOf(x);
  const Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const int64_t channels = keepsChannels ? shape[1] : trial.oneOf({1, 3, 16, 20});
  const auto weights = [&](const Shape& own) {
    return &trial.weights(own, x.type(), 0.3 / static_cast<double>(own[1]));
  };
  switch (trial.between(0, 7)) {
    case 0: return graph.add(Op::Conv, {&x, weights({channels, shape[1], 3, 3})}, ConvParams{window});
    case 1: return graph.add(Op::Conv, {&x, weights({channels, shape[1], 1, 1})}, ConvParams{Window::ofKernel({1, 1})});
    case 2: return graph.add(Op::Conv, {&x, weights({shape[1], 1, 3, 3})}, ConvParams{window, shape[1]});
    case 3: return graph.add(Op::MaxPool, {&x}, PoolParams{window});
    case 4: return graph.add(Op::MatMul, {&x, weights({shape[3], shape[3]})});
    case 5: return graph.add(Op::Softmax, {&x});
    // It has only a reference kernel, so on a device its operands are transferred.
    case 6: return graph.add(Op::LpNormalization, {&x});
    default: return graph.add(Op::Tanh, {&x});
  }
}

/// Concats of earlier values and Concats: all of them so far, as in DenseNet, or any few.
void joins(Trial& trial) {
  constexpr int64_t kLongestAxis = 100;
  const int64_t axis = trial.oneOf({1, 1, 1, 0, 2, 3});
  const Shape shape{trial.between(1, 2), trial.oneOf({1, 8, 16}), trial.between(1, 4), trial.between(1, 4)};
  Operands values{&layerOn(trial, trial.inAnyLayout(shape), false)};
  const auto anyValue = [&] { return values[trial.between(0, std::ssize(values) - 1)]; };
  const Value* joined = values[0];
  for (int round = 0; round < 5 && shapeOf(*joined)[axis] < kLongestAxis; ++round) {
    values.push_back(&layerOn(trial, trial.chance(0.5) ? *joined : *anyValue(), axis != 1));
    if (trial.chance(0.2)) trial.output(*values.back());
    const Operands parts = trial.oneOf<Operands>(
        {values, {joined, values.back()}, {values.back(), joined}, {anyValue(), values.back(), anyValue()}});
    joined = &trial.graph.add(Op::Concat, parts, AxisParams{axis});
    if (trial.chance(0.3)) trial.output(layerOn(trial, *joined, false));
  }
  trial.output(*joined);
}

const KernelCases kCases = {{"joins", joins, {}, 120}};

}  // namespace
}  // namespace onnxfold
