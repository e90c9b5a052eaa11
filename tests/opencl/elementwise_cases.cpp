#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/backend.h"
#include "tests/opencl/device_case.h"

namespace onnxfold {
namespace {

using enum ElementType;

const Value& smallImage(Trial& trial, ElementType type = Float) {
  return imageInput(trial, {2, evenSize(trial, 12), trial.between(6, 11), trial.between(6, 11)}, type);
}

/// Chains functions, each of the last one's result plus the input, so that one program tests many.
void functionsOf(Trial& trial, const Value& x, std::initializer_list<ActivationParams> functions) {
  const Value* total = &x;
  for (const ActivationParams& function : functions) {
    const Value& shifted = trial.graph.add(Op::Add, {total, &x});
    total = &trial.graph.add(function.op, {&shifted}, function);
  }
  trial.output(*total);
}

void activations(Trial& trial) {
  const Value& x = trial.inputWithNans({1 + 2 * trial.between(1, 4), 1 + 2 * trial.between(1, 20)});
  functionsOf(trial, x,
              {{Op::LeakyRelu, 0.1},
               {Op::Elu, 0.7},
               {Op::Gelu, 1},
               {Op::HardSwish},
               {Op::Clip, -0.5, 0.75},
               {Op::Selu, 1.5, 1.25},
               {Op::Erf},
               {Op::Softplus},
               {Op::Softsign},
               {Op::Sigmoid},
               {Op::Relu}});
}

void broadcasting(Trial& trial) {
  const Shape shape{2, trial.between(2, 5), trial.between(2, 5), raggedSize(trial, 12)};
  const Value& sum = trial.graph.add(Op::Sub, {&trial.input(shape), &trial.input({shape[1], 1, shape[3]})});
  const Value& larger = trial.graph.add(Op::Max, {&sum, &trial.inputWithNans({2, 1, shape[2], 1})});
  const Value& square = trial.graph.add(Op::Pow, {&larger, &trial.graph.scalar(Float, 2)});
  trial.output(trial.graph.add(Op::Cast, {&square}, CastParams{Float16}));
}

void masking(Trial& trial) {
  const Shape shape{trial.between(2, 9), raggedSize(trial, 20)};
  const Value& mask = trial.graph.add(Op::Less, {&trial.input(shape, Int64), &trial.input({shape[1]}, Int64)});
  trial.output(trial.graph.add(Op::Where, {&mask, &trial.input(shape), &trial.input({shape[0], 1})}));
}

void quantizing(Trial& trial) {
  const int64_t channels = evenSize(trial, 12);
  const Value &scale = trial.graph.constant(Tensor::filled(Float, {channels}, 0.005)),
              &zero = trial.weights({channels}, Int8);
  const QuantizeParams params{.axis = 1};
  const Value& whole = trial.graph.add(Op::QuantizeLinear,
                                       {&trial.inputWithNans({trial.between(2, 30), channels}), &scale, &zero}, params);
  trial.output(whole);
  trial.output(trial.graph.add(Op::DequantizeLinear, {&whole, &scale, &zero}, params));
}

void copies(Trial& trial) {
  const Shape shape{trial.between(2, 5), raggedSize(trial, 8), raggedSize(trial, 8)};
  const Value& turned =
      trial.graph.add(Op::Transpose, {&trial.input({shape[2], shape[1], shape[0]})}, TransposeParams{{2, 1, 0}});
  trial.output(trial.graph.add(Op::Concat, {&turned, &trial.input(shape)}, AxisParams{1}));
}

void pools(Trial& trial) {
  PoolParams params{.window = Window::ofKernel({trial.between(2, 3), trial.between(2, 3)}),
                    .countIncludePad = trial.chance(0.5)};
  params.window.strides = {trial.between(1, 3), trial.between(1, 2)};
  params.window.dilations = {trial.between(1, 2), 1};
  params.window.padsBegin = {trial.between(0, 1), trial.between(0, 1)};
  params.window.padsEnd = {trial.between(0, 1), trial.between(0, 1)};
  params.window.ceilMode = trial.chance(0.5);
  const Value& x = smallImage(trial);
  imageOutput(trial, trial.graph.add(Op::AveragePool, {&x}, params));
  params.countIncludePad = false;
  imageOutput(trial, trial.graph.add(Op::MaxPool, {&x}, params));
}

void padding(Trial& trial) {
  const Value& x = smallImage(trial);
  for (const PadMode mode : {PadMode::Constant, PadMode::Reflect, PadMode::Edge, PadMode::Wrap}) {
    const auto amounts = [&] { return Dims{0, 0, trial.oneOf({-1, 1, 2}), trial.oneOf({-1, 1, 3})}; };
    imageOutput(trial, trial.graph.add(Op::Pad, {&x}, PadParams{mode, amounts(), amounts(), Tensor::scalar(Float, 7)}));
  }
  imageOutput(trial, trial.graph.add(Op::Slice, {&x}, SliceParams{{{2, -1, 0, -2}, {3, 4, -100, -1}}}));
}

void resizing(Trial& trial) {
  using Params = ResizeParams;
  const Value& x = smallImage(trial);
  for (const Params::Mode mode : {Params::Mode::Nearest, Params::Mode::Linear, Params::Mode::Cubic}) {
    Params params{.mode = mode, .scales = {1, 1, trial.oneOf({0.5F, 1.7F, 2.0F}), trial.oneOf({0.6F, 3.0F})}};
    params.coordinates = trial.oneOf({Params::Coordinates::HalfPixel, Params::Coordinates::Asymmetric});
    imageOutput(trial, trial.graph.add(Op::Resize, {&x}, params));
  }
}

void gathering(Trial& trial) {
  const int64_t size = trial.between(2, 30);
  Ints indices(2 * trial.between(1, 9));
  for (int64_t& index : indices) index = trial.between(-size, size - 1);
  const Value& table = trial.input({trial.between(1, 3), size, evenSize(trial, 12)});
  const Value& places = trial.input(Tensor::of({2, std::ssize(indices) / 2}, indices));
  trial.output(trial.graph.add(Op::Gather, {&table, &places}, AxisParams{1}));
}

/// Long enough that work-items share it, even on a CPU.
int64_t longRow(Trial& trial) { return 4096 + raggedSize(trial, 300); }

void reductions(Trial& trial) {
  const Value& image = imageInput(trial, {2, evenSize(trial, 40), trial.between(33, 40), trial.between(33, 40)});
  trial.output(trial.graph.add(Op::GlobalAveragePool, {&image}));
  const Value& rows = trial.inputWithNans({trial.between(3, 9), longRow(trial)});
  trial.output(trial.graph.add(Op::ReduceMax, {&rows}, ReduceParams{{1}, trial.chance(0.5)}));
}

/// Long enough for several blocks per work-item, along and across the rows.
void longReductions(Trial& trial) {
  const int64_t length = trial.between(300'000, 310'000);
  trial.output(trial.graph.add(Op::ReduceMean, {&trial.input({1, length})}, ReduceParams{{1}, true}));
  trial.output(trial.graph.add(Op::ReduceMax, {&trial.input({length, 3})}, ReduceParams{{0}, true}));
}

void softmax(Trial& trial) {
  const Value& x = trial.input(trial.tensor({2, raggedSize(trial, 20), trial.between(2, 9)}, Float, 100));
  trial.output(trial.graph.add(Op::Softmax, {&x}, SoftmaxParams{1}));
}

template <bool kIsLong>
void layerNorm(Trial& trial) {
  const int64_t length = kIsLong ? longRow(trial) : 260 + raggedSize(trial, 100);
  const Operands inputs{&trial.input({2, trial.between(1, 9), length}), &trial.weights({length}),
                        &trial.weights({length})};
  trial.output(trial.graph.add(Op::LayerNormalization, inputs, NormParams{.axis = 2}));
}

}  // namespace

std::vector<DeviceCase> elementwiseCases() {
  constexpr int kTrials = 6;
  return {
      {{"activations", activations, {"elementwise"}, kTrials}},
      {{"broadcasting", broadcasting, {"Sub+Max+Pow+Cast"}, kTrials}},
      {{"masking", masking, {"elementwise"}, kTrials}},
      {{"quantizing", quantizing, {"elementwise"}, kTrials}},
      {{"transpose and concat", copies, {}, kTrials}},
      {{"pools", pools, {"pool"}, 2 * kTrials}},
      {{"pad and slice", padding, {"remap"}, kTrials}},
      {{"resize", resizing, {"remap", "interpolate"}, kTrials}},
      {{"gather", gathering, {"gather"}, kTrials}},
      {{"reductions", reductions, {"reduce"}, kTrials}},
      {{"long reductions", longReductions, {"reduce"}, 1}},
      {{"softmax", softmax, {"softmax"}, kTrials}},
      {{"layer norm", layerNorm<true>, {"normalize"}, kTrials}},
      {{"softmax in registers", softmax, {}, 2}, "in registers"},
      {{"layer norm in registers", layerNorm<false>, {}, 2}, "in registers"},
  };
}

}  // namespace onnxfold
