#include <cmath>
#include <numbers>

#include "core/ops/math_params.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

constexpr double kInfinity = INFINITY;

Term rectified(const Term& x, const Term& slope) { return x.apply(Relu) - slope * (-x).apply(Relu); }

/// In the order of PyTorch's exporter, which runtimes recognize.
Term gelu(const Term& x, bool approximate) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (!approximate) return x * ((x / std::numbers::sqrt2).apply(Erf) + 1) * 0.5;
  return x * ((kSlope * (x + 0.044715 * (x * x * x))).apply(Tanh) + 1) * 0.5;
}

/// Abramowitz and Stegun's 7.1.26 is within 1.5e-7. Near 0, where that would be many digits, the series takes over.
Results erfByExp(Formula& f) {
  if (f[0].type() == ElementType::Double) unsupported("no formula is exact enough for doubles");
  const Term x = f[0], square = x * x, t = 1 / (x.apply(Abs) * 0.3275911 + 1);
  Term sum = t * 1.061405429;
  for (const double coefficient : {-1.453152027, 1.421413741, -0.284496736, 0.254829592}) sum = (sum + coefficient) * t;
  const Term far = 1 - sum * (-square).apply(Exp);
  Term series = square * (1.0 / 216);
  for (const double coefficient : {-1.0 / 42, 1.0 / 10, -1.0 / 3}) series = (series + coefficient) * square;
  return where(less(square, 0.1), (series + 1) * x * (2 * std::numbers::inv_sqrtpi), where(less(x, 0), -far, far));
}

Results clipByBounds(Formula& f) {
  Term x = f[0];
  const auto params = tryRead<ActivationParams>(f.node());
  if (params ? params->alpha != -kInfinity : f.has(1)) x = binary(Max, x, f.has(1) ? f[1] : x.like(params->alpha));
  if (params ? params->beta != kInfinity : f.has(2)) x = binary(Min, x, f.has(2) ? f[2] : x.like(params->beta));
  return x;
}

/// Where the largest is taken out first, no Exp overflows.
Results softmaxByExp(Formula& f) {
  const auto params = f.params<SoftmaxParams>();
  Ints axes = {params.axis};
  while (params.coversTrailingAxes && axes.back() + 1 < f[0].rank()) axes.push_back(axes.back() + 1);
  const Term shifted = f[0] - f[0].reduce(ReduceMax, axes), powers = shifted.apply(Exp),
             sum = powers.reduce(ReduceSum, axes);
  return f.node().is(Softmax) ? powers / sum : shifted - sum.apply(Log);
}

Results alongLastAxis(Formula& f) {
  const Term x = f[0];
  const Op op = f.node().op();
  if (const int64_t first = f.node().attributes().getInt("axis", 1);
      !opsetHas(f.node(), Feature::SingleAxis) && first != -1 && first + 1 != x->rank()) {
    const Term rows = f(Flatten, {x}, AxisParams{first});
    return f(op, {rows}, SoftmaxParams{1}).reshape({x.apply(Shape)});
  }
  const int64_t axis = f.params<SoftmaxParams>().axis;
  return axis + 1 < x.rank() ? f(op, {x.move(axis, -1)}, SoftmaxParams{x.rank() - 1}).move(-1, axis) : Results();
}

}  // namespace

Term activate(const ActivationParams& params, const Term& x) {
  if (params.op == Identity) return x;
  return x.formula()(params.op, {x}, params);
}

void addActivations(Decompositions& table) {
  table.add({Relu}, [](Formula& f) -> Results { return binary(Max, f[0], 0); });
  // The bounds become inputs, whose type only the file may tell.
  table.add({Clip}, [](Formula& f) -> Results {
    if (f.node().opset() >= 11) return {};
    return f(Clip, {f[0], f[0].like(f.params<ActivationParams>().alpha), f[0].like(f.params<ActivationParams>().beta)});
  });
  table.add({Clip}, clipByBounds);
  table.add({LeakyRelu},
            [](Formula& f) -> Results { return rectified(f[0], f[0].like(f.params<ActivationParams>().alpha)); });
  table.add({PRelu}, [](Formula& f) -> Results {
    const bool isPerChannel = f.params<PReluParams>().slopePerChannel;
    Ints shape(isPerChannel ? f[0].rank() - 1 : 0, 1);
    if (isPerChannel) shape[0] = -1;
    return rectified(f[0], isPerChannel ? f(Reshape, {f[1]}, ReshapeParams{shape}) : f[1]);
  });
  table.add({HardSigmoid}, [](Formula& f) -> Results {
    const auto params = f.params<ActivationParams>();
    return clip(f[0] * params.alpha + params.beta, 0, 1);
  });
  table.add({HardSwish}, [](Formula& f) -> Results { return f[0] * activate({HardSigmoid, 1.0 / 6, 0.5}, f[0]); });
  table.add({Swish, QuickGelu},
            [](Formula& f) -> Results { return f[0] * (f[0] * f.params<ActivationParams>().alpha).apply(Sigmoid); });
  table.add({BiasGelu, FastGelu, MsGelu}, [](Formula& f) -> Results {
    return activate({Gelu, f.node().is(FastGelu) ? 1.0 : 0.0}, f.has(1) ? f[0] + f[1] : f[0]);
  });
  table.add({Gelu}, [](Formula& f) -> Results { return gelu(f[0], f.params<ActivationParams>().alpha != 0); });
  table.add({Erf}, erfByExp);
  table.add({Sigmoid}, [](Formula& f) -> Results { return 1 / ((-f[0]).apply(Exp) + 1); });
  table.add({Sigmoid}, [](Formula& f) -> Results { return (f[0] * 0.5).apply(Tanh) * 0.5 + 0.5; });
  table.add({Tanh}, [](Formula& f) -> Results { return (f[0] * 2).apply(Sigmoid) * 2 - 1; });
  table.add({Softplus},
            [](Formula& f) -> Results { return f[0].apply(Relu) + ((-f[0].apply(Abs)).apply(Exp) + 1).apply(Log); });
  table.add({Elu, Celu, Selu}, [](Formula& f) -> Results {
    const auto params = f.params<ActivationParams>();
    const Term below = -(-f[0]).apply(Relu);
    const Term curve = ((f.node().is(Celu) ? below / params.alpha : below).apply(Exp) - 1) * params.alpha;
    return (f[0].apply(Relu) + curve) * (f.node().is(Selu) ? params.beta : 1);
  });
  table.add({Softmax, LogSoftmax, Hardmax}, alongLastAxis);
  table.add({Softmax, LogSoftmax}, softmaxByExp);
  table.add({Hardmax}, [](Formula& f) -> Results {
    const auto params = f.params<SoftmaxParams>();
    if (params.coversTrailingAxes) return {};
    return equal(f(ArgMax, {f[0]}, ArgParams{params.axis}), f[0].positions(params.axis)).cast(f[0].type());
  });
}

}  // namespace onnxfold::lower
