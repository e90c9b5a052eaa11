#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/kernels/cases/followers.h"

namespace onnxfold {
namespace {

void pool(Trial& trial) {
  const int64_t rank = trial.oneOf({1, 2, 2, 3});
  PoolParams params{Window::ofKernel(Ints(rank, 1))};
  Window& window = params.window;
  Shape shape{trial.between(1, 2), trial.between(1, 150)};
  for (int64_t axis = 0; axis < rank; ++axis) {
    window.kernel[axis] = trial.between(1, 4);
    window.strides[axis] = trial.between(1, 3);
    window.dilations[axis] = trial.oneOf({1, 1, 2});
    window.padsBegin[axis] = trial.between(0, window.kernel[axis] - 1);
    window.padsEnd[axis] = trial.between(0, window.kernel[axis] - 1);
    shape.push_back(window.extent(axis) + trial.between(0, rank == 3 ? 3 : 9));
  }
  window.ceilMode = trial.chance(0.4);
  const Op op = trial.oneOf({Op::MaxPool, Op::AveragePool});
  params.countIncludePad = op == Op::AveragePool && trial.chance(0.5);
  outputWithFollowers(
      trial, trial.graph.add(op, {&trial.inAnyLayout(shape, ElementType::Float, trial.chance(0.5))}, params), 1);
}

void globalPool(Trial& trial) {
  const Shape shape{trial.between(1, 2), trial.between(1, 400), trial.between(1, 14), trial.between(1, 14)};
  const Value& x =
      trial.inAnyLayout(shape, trial.chance(0.2) ? ElementType::Float16 : ElementType::Float, trial.chance(0.5));
  const Op op = trial.oneOf({Op::GlobalAveragePool, Op::GlobalMaxPool, Op::ReduceMean});
  outputWithFollowers(trial,
                      op == Op::ReduceMean ? trial.graph.add(op, {&x}, ReduceParams{{2, 3}, trial.chance(0.5)})
                                           : trial.graph.add(op, {&x}),
                      1);
}

void pad(Trial& trial) {
  const ElementType type =
      trial.oneOf({ElementType::Float, ElementType::Float16, ElementType::UInt8, ElementType::Int64});
  PadParams params{trial.oneOf({PadMode::Constant, PadMode::Constant, PadMode::Edge, PadMode::Reflect, PadMode::Wrap})};
  params.value = trial.tensor({}, type);
  Shape shape(trial.between(1, 4));
  for (int64_t& size : shape) {
    size = trial.between(1, 12);
    const bool isPadded = trial.chance(0.6);
    const int64_t lowest = params.mode == PadMode::Constant ? -(size - 1) / 2 : 0;
    params.begin.emplace_back(isPadded ? trial.between(lowest, 5) : 0);
    params.end.emplace_back(isPadded ? trial.between(lowest, 5) : 0);
  }
  trial.output(trial.graph.add(Op::Pad, {&trial.inAnyLayout(shape, type)}, params));
  trial.tolerance = 0;
}

void resize(Trial& trial) {
  using Params = ResizeParams;
  Params params{static_cast<Params::Mode>(trial.between(0, 2)), static_cast<Params::Coordinates>(trial.between(0, 4)),
                static_cast<Params::Rounding>(trial.between(0, 3))};
  params.excludeOutside = trial.chance(0.3);
  Shape shape{trial.between(1, 2), trial.between(1, 40)};
  const bool bySizes = trial.chance(0.5);
  Dims sizes(shape.begin(), shape.end());
  Floats scales{1, 1};
  for (int64_t axes = trial.oneOf({1, 2, 2}); axes > 0; --axes) {
    shape.push_back(trial.between(2, 12));
    sizes.emplace_back(trial.between(1, 30));
    scales.push_back(trial.oneOf({0.5F, 0.75F, 1.0F, 1.7F, 2.0F, 3.0F}));
  }
  if (bySizes) params.sizes = sizes;
  if (!bySizes) params.scales = scales;
  outputWithFollowers(
      trial, trial.graph.add(Op::Resize, {&trial.inAnyLayout(shape, ElementType::Float, trial.chance(0.3))}, params),
      1);
}

const KernelCases kCases = {
    {"pool", pool, {"max pool", "average pool"}, 50},
    {"pool global", globalPool, {"max pool", "average pool"}},
    {"pad", pad, {"pad"}, 80},
    {"resize", resize, {"NCHW resize", ": resize"}, 80},
};

}  // namespace
}  // namespace onnxfold
