#include <cmath>
#include <numbers>

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/kernels/cases/shapes.h"

namespace onnxfold {
namespace {

using enum ElementType;

const std::vector<ActivationParams> kFunctions = {{Op::Relu},
                                                  {Op::Clip, -0.5, 3},
                                                  {Op::Abs},
                                                  {Op::Neg},
                                                  {Op::Sign},
                                                  {Op::Floor},
                                                  {Op::Ceil},
                                                  {Op::Round},
                                                  {Op::Sqrt},
                                                  {Op::Reciprocal},
                                                  {Op::LeakyRelu, 0.1},
                                                  {Op::ThresholdedRelu, 0.5},
                                                  {Op::Shrink, 0.25, 1.5},
                                                  {Op::Softsign},
                                                  {Op::HardSigmoid, 0.25, 0.5},
                                                  {Op::HardSwish},
                                                  {Op::Exp},
                                                  {Op::Log},
                                                  {Op::Sin},
                                                  {Op::Cos},
                                                  {Op::Erf},
                                                  {Op::Tanh},
                                                  {Op::Sigmoid},
                                                  {Op::Swish, 1.5},
                                                  {Op::QuickGelu, 1.702},
                                                  {Op::Gelu},
                                                  {Op::Gelu, 1},
                                                  {Op::MsGelu},
                                                  {Op::FastGelu},
                                                  {Op::Softplus},
                                                  {Op::Mish},
                                                  {Op::Selu, 1.67, 1.05},
                                                  {Op::Elu, 0.7},
                                                  {Op::Celu, 2}};

/// Every magnitude in rising order, the special values, and a fine grid near 0.
Tensor wholeRange(Trial& trial) {
  std::vector<double> values{0, -0.0, 0.5, -1.5, 2.5, 88.5, -100, 65520, 3.4e38, -3.4e38, INFINITY, -INFINITY, NAN};
  for (int exponent = -140; exponent < 127; ++exponent) {
    for (double sign : {1, -1}) values.push_back(std::ldexp(sign * trial.random.uniform(1, 2), exponent));
  }
  for (int i = -600; i < 600; ++i) values.push_back((i + trial.random.uniform()) / 50);
  return Tensor::ofDoubles(Float, {std::ssize(values)}, values);
}

/// The tolerance is a share of the largest element, so results are brought into (-1, 1) first.
void functions(Trial& trial) {
  const Value& x = trial.input(wholeRange(trial));
  for (const ActivationParams& params : kFunctions) {
    const Value& y = trial.graph.add(params.op, {&x}, params);
    trial.output(trial.graph.add(Op::Tanh, {&y}));
    const Value& magnitude = trial.graph.add(Op::Abs, {&y});
    trial.output(
        trial.graph.add(Op::Reciprocal, {&trial.graph.add(Op::Max, {&magnitude, &trial.graph.scalar(Float, 1)})}));
  }
  const Value& half = trial.graph.add(Op::Cast, {&x}, CastParams{Float16});
  trial.output(trial.graph.add(Op::Sin, {&trial.graph.add(Op::Cast, {&half}, CastParams{Float})}));
  trial.tolerance = 1.5e-6;
}

/// Small results too are right to a few units in their last place.
void relativeErrors(Trial& trial) {
  std::vector<double> values(1000);
  for (double& value : values)
    value = std::ldexp(trial.random.uniform(1, 1.25), static_cast<int>(trial.between(-60, 6)));
  for (const double sign : {1, -1}) {
    for (double& value : values) value *= sign;
    const Tensor x = Tensor::ofDoubles(Float, {1000}, values);
    const std::pair<Op, double (*)(double)> exact[] = {{Op::Exp, std::exp},
                                                       {Op::Erf, std::erf},
                                                       {Op::Tanh, std::tanh},
                                                       {Op::Sigmoid, [](double a) { return 1 / (1 + std::exp(-a)); }}};
    for (const auto& [op, function] : exact) {
      std::vector<double> results = x.toDoubles();
      for (double& result : results) result = function(result);
      const Value& expected = trial.graph.constant(Tensor::ofDoubles(Float, {1000}, results));
      trial.output(trial.graph.add(Op::Div, {&trial.graph.add(op, {&trial.input(x)}), &expected}));
    }
  }
  trial.tolerance = 6e-7;
}

void chains(Trial& trial) {
  const ElementType type = mostlyFloat(trial);
  const Shape shape = anyShape(trial, trial.between(0, 4), trial.chance(0.1) ? 2500 : 90);
  Operands values{&trial.inAnyLayout(shape, type, trial.chance(0.3))};
  for (int64_t i = trial.between(1, type == Float ? 8 : 2); i > 0; --i) {
    const Shape own = broadcastable(trial, shape);
    const Value* other = trial.chance(0.3)   ? values[trial.between(0, std::ssize(values) - 1)]
                         : trial.chance(0.5) ? &trial.weights(own, type)
                                             : &trial.inAnyLayout(own, type);
    const Op op =
        trial.oneOf({Op::Add, Op::Add, Op::Mul, Op::Mul, Op::Sub, Op::Max, Op::Min, Op::PRelu, Op::Relu, Op::Tanh});
    Operands inputs{values.back()};
    if (op != Op::Relu && op != Op::Tanh)
      inputs.insert(op == Op::PRelu || trial.chance(0.6) ? inputs.end() : inputs.begin(), other);
    values.push_back(&trial.graph.add(op, inputs));
  }
  const bool joins = !shape.empty() && trial.chance(0.3);
  trial.output(joins ? trial.graph.add(Op::Concat, {values.back(), &trial.input(shape, type)},
                                       AxisParams{trial.between(0, std::ssize(shape) - 1)})
                     : *values.back());
}

void powersAndQuotients(Trial& trial) {
  const Shape shape = anyShape(trial, 3);
  const Value& x = trial.graph.add(Op::Exp, {&trial.inAnyLayout(shape)});
  for (double exponent : {1.0, 2.0, 3.0, -1.0, 0.5})
    trial.output(trial.graph.add(Op::Pow, {&x, &trial.graph.scalar(Float, exponent)}));
  trial.output(trial.graph.add(Op::Pow, {&x, &trial.input(broadcastable(trial, shape))}));
  trial.output(trial.graph.add(Op::Div, {&trial.input(broadcastable(trial, shape)), &x}));
}

/// As exporters write them, and with constants that are a little off, which must not be taken for them.
void writtenOutActivations(Trial& trial) {
  Builder& graph = trial.graph;
  const auto number = [&](double value) { return &graph.scalar(Float, trial.chance(0.1) ? 1.001 * value : value); };
  const auto times = [&](const Value* a, const Value* b) {
    return &graph.add(Op::Mul, trial.chance(0.5) ? Operands{a, b} : Operands{b, a});
  };
  const auto gelu = [&](const Value* x, Op curve, const Value* inner) {
    const Value* gate = &graph.add(Op::Add, {&graph.add(curve, {inner}), number(1)});
    trial.output(trial.chance(0.5) ? *times(times(x, gate), number(0.5)) : *times(times(x, number(0.5)), gate));
  };
  const auto fresh = [&] { return &trial.input(trial.tensor(anyShape(trial, 2), Float, 5)); };
  const Value* x = fresh();
  gelu(x, Op::Erf, &graph.add(Op::Div, {x, number(std::numbers::sqrt2)}));
  x = fresh();
  const Value* cube = trial.chance(0.5) ? &graph.add(Op::Pow, {x, &graph.scalar(Float, 3)}) : times(times(x, x), x);
  gelu(x, Op::Tanh,
       times(&graph.add(Op::Add, {x, times(cube, number(0.044715))}), number(std::sqrt(2 / std::numbers::pi))));
  x = fresh();
  trial.output(*times(x, &graph.add(Op::Sigmoid, {trial.chance(0.5) ? x : times(x, number(1.702))})));
  x = fresh();
  trial.output(*times(x, &graph.add(Op::HardSigmoid, {x})));
  trial.tolerance = 1e-6;
}

void biasedGelu(Trial& trial) {
  const Shape shape = anyShape(trial, 3);
  for (Op op : {Op::BiasGelu, Op::FastGelu})
    trial.output(trial.graph.add(op, {&trial.inAnyLayout(shape), &trial.weights({shape[2]})}));
}

void geluWithoutBias(Trial& trial) {
  trial.output(trial.graph.add(Op::FastGelu, {&trial.inAnyLayout(anyShape(trial, 3))}));
}

void batchNorm(Trial& trial) {
  const Shape shape = anyShape(trial, trial.between(2, 4)), channels{shape[1]};
  const Value& variance = trial.graph.constant(Tensor::filled(Float, channels, trial.random.uniform(0.1, 2)));
  const Value& y =
      trial.graph.add(Op::BatchNormalization, {&trial.inAnyLayout(shape), &trial.weights(channels),
                                               &trial.weights(channels), &trial.weights(channels), &variance});
  trial.output(trial.chance(0.5) ? y : trial.graph.add(Op::Relu, {&y}));
}

void copies(Trial& trial) {
  const ElementType type = trial.oneOf({Float, Float, Float16, UInt8, Int64});
  Shape shape = anyShape(trial, trial.between(2, 4), 150);
  shape.back() = trial.oneOf<int64_t>({3, shape.back(), trial.between(16, 80)});
  const Value& x = trial.inAnyLayout(shape, type);
  trial.output(trial.graph.add(Op::Identity, {&x}));
  if (type == Float16) trial.output(trial.graph.add(Op::Neg, {&x}));
  const Value& planes = trial.input({3, trial.between(1, 200)}, type);
  trial.output(trial.graph.add(Op::Transpose, {&planes}, TransposeParams{{1, 0}}));
  trial.tolerance = 0;
}

void typed(Trial& trial) {
  Builder& graph = trial.graph;
  const ElementType type = trial.oneOf({Float, Float16, Double, Int8, UInt8, Int32, Int64});
  const Shape shape = anyShape(trial, trial.between(0, 3), 600);
  const Value &a = trial.inAnyLayout(shape, type, isFloating(type)),
              &b = trial.inAnyLayout(broadcastable(trial, shape), type);
  const Value& less =
      graph.add(trial.oneOf({Op::Less, Op::LessOrEqual, Op::Greater, Op::GreaterOrEqual, Op::Equal}), {&a, &b});
  const Value& flags = graph.add(Op::Not, {&trial.inAnyLayout(broadcastable(trial, shape), Bool)});
  const Value& both = graph.add(trial.oneOf({Op::And, Op::Or, Op::Xor}), {&less, &flags});
  trial.output(graph.add(Op::Where, {trial.chance(0.5) ? &both : &flags, &a, &b}));
  trial.output(graph.add(Op::Cast, {&both}, CastParams{trial.oneOf({Float, Int64})}));
  trial.output(graph.add(Op::Cast, {&b}, CastParams{trial.oneOf({Float, Bool, Int32, Int8, Double})}));
  if (isInteger(type)) trial.output(graph.add(trial.oneOf({Op::Add, Op::Sub, Op::Mul}), {&b, &a}));
  trial.tolerance = 0;
}

void gather(Trial& trial) {
  const int64_t rank = trial.between(1, 4), axis = trial.between(0, rank - 1);
  const Shape shape = anyShape(trial, rank);
  const ElementType type = trial.oneOf({Float, Float16, Bool, Int64});
  const Value& data = trial.chance(0.5) ? trial.weights(shape, type) : trial.inAnyLayout(shape, type);
  const auto indices = [&](ElementType indexType, const Shape& own, int64_t width) -> const Value& {
    Ints values(Tensor::filled(Int64, own, 0).size());
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = trial.between(-shape[axis + i % width], shape[axis + i % width] - 1);
    return trial.input(Tensor::ofInts(indexType, own, values));
  };
  trial.output(trial.graph.add(
      Op::Gather, {&data, &indices(trial.oneOf({Int32, Int64}), anyShape(trial, trial.between(0, 2), 20), 1)},
      AxisParams{axis}));
  Shape tuples(shape.begin(), shape.begin() + axis);
  tuples.insert(tuples.end(), {trial.between(1, 9), trial.between(1, rank - axis)});
  trial.output(addWith(trial, Op::GatherND, {&data, &indices(Int64, tuples, tuples.back())},
                       Attributes().setInt("batch_dims", axis))
                   .output());
  trial.tolerance = 0;
}

const KernelCases kCases = {
    {"elementwise functions", functions, {": elementwise"}, 2, 24},
    {"elementwise relative errors", relativeErrors, {": elementwise"}, 2},
    {"elementwise chains", chains, {": elementwise"}, 120},
    {"elementwise powers", powersAndQuotients, {": elementwise"}, 5},
    {"elementwise written-out activations", writtenOutActivations, {"Div+Erf+Add"}},
    {"elementwise gelu with bias", biasedGelu, {"BiasGelu: elementwise", "FastGelu: elementwise"}, 5},
    {"elementwise gelu without bias", geluWithoutBias, {"FastGelu: elementwise"}, 3},
    {"elementwise batch norm", batchNorm, {"BatchNormalization+Relu: elementwise"}},
    {"elementwise of other types", typed, {"Where: typed elementwise", "Cast: typed elementwise"}, 60},
    {"copy", copies, {}, 60},
    {"gather", gather, {"Gather: gather", "GatherND: gather"}, 40},
};

}  // namespace
}  // namespace onnxfold
