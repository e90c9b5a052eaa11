#include <algorithm>
#include <cmath>

#include "core/ops/math_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

constexpr ElementType kWide = ElementType::Double;

Lanes softmaxLanes(const Tensor& x, const SoftmaxParams& params) {
  return {x.shape(), params.axis, params.coversTrailingAxes ? x.rank() : params.axis + 1};
}

/// Turns one lane into its Softmax, LogSoftmax or Hardmax.
void softmaxLane(Op op, double* lane, int64_t length, int64_t step) {
  const int64_t end = length * step;
  int64_t best = 0;
  for (int64_t i = 0; i < end; i += step) best = lane[i] > lane[best] ? i : best;
  if (op == Op::Hardmax) {
    for (int64_t i = 0; i < end; i += step) lane[i] = i == best;
    return;
  }
  const double top = lane[best];
  double sum = 0;
  for (int64_t i = 0; i < end; i += step) {
    const double term = std::exp(lane[i] - top);
    lane[i] = op == Op::Softmax ? term : lane[i] - top;
    sum += term;
  }
  const double factor = op == Op::Softmax ? 1 / sum : 1, shift = op == Op::Softmax ? 0 : std::log(sum);
  for (int64_t i = 0; i < end; i += step) lane[i] = lane[i] * factor - shift;
}

Reals softmaxKin(Op op, const Tensor& x, const SoftmaxParams& params) {
  Reals values(x);
  const Lanes lanes = softmaxLanes(x, params);
  lanes.forEach([&](int64_t start, int64_t) { softmaxLane(op, values.data() + start, lanes.length, lanes.inner); });
  return values;
}

void softmaxKernel(Call& call) {
  call.give(softmaxKin(call.op(), call.input(0), call.params<SoftmaxParams>()).to(call.input(0).type()));
}

void layerNorm(Call& call) {
  const auto params = call.params<NormParams>();
  const Tensor& x = call.input(0);
  const bool center = call.is(Op::LayerNormalization);
  const Normalized result = normalize(x, params.axis, params.epsilon, center);
  call.give(affine(result.values, call.input(1), call.inputOr(2, 0), center ? x.type() : call.input(1).type()));
  if (call.wants(1)) call.setOutput(1, castTo(result.mean, params.stashType));
  if (call.wants(2)) call.setOutput(2, castTo(result.inverseDeviation, params.stashType));
}

void skipLayerNorm(Call& call) {
  const bool center = call.is(Op::SkipLayerNormalization);
  const Tensor& x = call.input(0);
  const auto add = [](double value, double skip, double bias) { return value + skip + bias; };
  const Tensor sum = mapElements(x.type(), add, x, fitting(call.input(1), x.shape()),
                                 fitting(call.inputOr(center ? 4 : 3, 0), x.shape()));
  const Normalized result = normalize(sum, x.rank() - 1, call.params<NormParams>().epsilon, center);
  call.give(affine(result.values, call.input(2), center ? call.inputOr(3, 0) : zeroOf(kWide), x.type()));
  call.setOutput(1, castTo(result.mean, ElementType::Float));
  call.setOutput(2, castTo(result.inverseDeviation, ElementType::Float));
  call.setOutput(3, sum);
}

void groupNorm(Call& call) {
  const auto params = call.params<NormParams>();
  const Tensor& x = call.input(0);
  const int64_t channels = x.dim(1), groups = call.is(Op::InstanceNormalization) ? channels : params.groups;
  if (x.size() == 0) return call.give(x);
  require(groups > 0 && channels % groups == 0, channels, " channels do not make ", groups, " groups");
  const Shape grouped = {x.dim(0), groups, channels / groups, elementCount(subShape(x.shape(), 2))};
  const Shape factors = {groups, params.scalesPerGroup ? 1 : channels / groups, 1};
  const auto factor = [&](size_t input) { return call.inputOfShape(input, {elementCount(factors)}).reshaped(factors); };
  call.give(affine(normalize(x.reshaped(grouped), 2, params.epsilon).values, factor(1), factor(2), x.type())
                .reshaped(x.shape()));
}

struct Moments {
  Tensor mean, variance;
};

Moments momentsOver(const Tensor& x, const Ints& axes) {
  const auto meanOf = [&](const Tensor& values) {
    const Tensor sums = foldAxes(Op::Add, values, axes);
    return activate({Op::Mul, static_cast<double>(sums.size()) / static_cast<double>(x.size()), 0}, sums, kWide);
  };
  const Tensor mean = meanOf(x);
  return {mean, meanOf(mapElements(kWide, [](double value, double m) { return (value - m) * (value - m); }, x, mean))};
}

void batchNorm(Call& call) {
  const auto params = call.params<BatchNormParams>();
  const Tensor& input = call.input(0);
  requireMinimumRank(input, 1);
  const int64_t features = elementCount(subShape(input.shape(), 1, params.spatial ? 2 : input.rank()));
  const Tensor x =
      input.reshaped({input.dim(0), features, params.spatial ? elementCount(subShape(input.shape(), 2)) : 1});
  const auto feature = [&](size_t index) {
    require(call.input(index).size() == features, "input ", index, " must have ", features, " elements");
    return call.input(index).reshaped({features, 1});
  };
  const Moments running{feature(3), feature(4)}, used = params.training ? momentsOver(x, {0, 2}) : running;
  const auto toFactor = [&](double scale, double variance) { return scale / std::sqrt(variance + params.epsilon); };
  const auto apply = [](double value, double mean, double factor, double bias) {
    return (value - mean) * factor + bias;
  };
  const Tensor factors = mapElements(kWide, toFactor, feature(1), used.variance);
  call.give(mapElements(x.type(), apply, x, used.mean, factors, feature(2)).reshaped(input.shape()));
  if (!params.training) return;

  const auto blend = [&](double old, double now) { return old * params.momentum + now * (1.0 - params.momentum); };
  const ElementType type = running.mean.type();
  const Tensor statistics[] = {mapElements(type, blend, running.mean, used.mean),
                               mapElements(type, blend, running.variance, used.variance), castTo(used.mean, type),
                               castTo(used.variance, type)};
  for (size_t i = 0; i < std::size(statistics); ++i)
    call.setOutput(i + 1, statistics[i].reshaped(call.input(3).shape()));
}

void meanVarianceNorm(Call& call) {
  const Tensor& x = call.input(0);
  const auto params = call.params<MeanVarianceParams>();
  const Moments moments = momentsOver(x, params.axes);
  const auto apply = [&](double value, double mean, double variance) {
    return (value - mean) / (std::sqrt(variance) + params.epsilon);
  };
  call.give(mapElements(x.type(), apply, x, moments.mean, moments.variance));
}

void lpNorm(Call& call) {
  const auto params = call.params<LpNormParams>();
  const Tensor& x = call.input(0);
  const Tensor terms =
      mapElements(kWide, [&](double value) { return params.p == 1 ? std::abs(value) : value * value; }, x);
  const Tensor norms =
      activate({params.p == 1 ? Op::Identity : Op::Sqrt}, foldAxes(Op::Add, terms, {params.axis}), kWide);
  call.give(mapElements(x.type(), [](double value, double norm) { return norm == 0 ? 0 : value / norm; }, x, norms));
}

void localResponseNorm(Call& call) {
  const auto params = call.params<LrnParams>();
  const Tensor& x = call.input(0);
  const Reals values(x), result = Reals::filled(x.shape());
  const Lanes lanes(x.shape(), 1);
  const double weight = params.alpha / static_cast<double>(params.size);
  for (int64_t plane = 0; plane < lanes.outer * lanes.length; ++plane) {
    const int64_t channel = plane % lanes.length, start = plane * lanes.inner;
    const int64_t first = -std::min(channel, (params.size - 1) / 2),
                  last = std::min(lanes.length - 1 - channel, params.size / 2);
    for (int64_t i = start; i < start + lanes.inner; ++i) {
      double sum = 0;
      for (int64_t c = first; c <= last; ++c) sum += values[i + c * lanes.inner] * values[i + c * lanes.inner];
      result[i] = values[i] * std::pow(params.bias + weight * sum, -params.beta);
    }
  }
  call.give(result.to(x.type()));
}

}  // namespace

Tensor softmax(const Tensor& x, const SoftmaxParams& params) { return softmaxKin(Op::Softmax, x, params).release(); }

Normalized normalize(const Tensor& x, int64_t axis, double epsilon, bool center) {
  const Lanes rows(x.shape(), axis, x.rank());
  const Shape statistics = joined(subShape(x.shape(), 0, axis), Shape(x.rank() - axis, 1));
  Reals values(x), means = Reals::filled(statistics), factors = Reals::filled(statistics);
  const auto length = static_cast<double>(rows.length);
  rows.forEach([&](int64_t start, int64_t index) {
    const std::span row(values.data() + start, rows.length);
    double sum = 0, squares = 0;
    for (const double value : row) sum += value;
    const double mean = means[index] = center ? sum / length : 0;
    for (const double value : row) squares += (value - mean) * (value - mean);
    const double factor = factors[index] = 1 / std::sqrt(squares / length + epsilon);
    for (double& value : row) value = (value - mean) * factor;
  });
  return {values.release(), means.release(), factors.release()};
}

Tensor affine(const Tensor& x, const Tensor& scale, const Tensor& bias, ElementType type) {
  const auto apply = [](double value, double factor, double shift) { return value * factor + shift; };
  return mapElements(type, apply, x, fitting(scale, x.shape()), fitting(bias, x.shape()));
}

void addNormalizationKernels(KernelTable& table) {
  table.add({Op::Softmax, Op::LogSoftmax, Op::Hardmax}, softmaxKernel);
  table.add({Op::LayerNormalization, Op::RMSNormalization}, layerNorm);
  table.add({Op::SkipLayerNormalization, Op::SkipSimplifiedLayerNormalization}, skipLayerNorm);
  table.add({Op::GroupNormalization, Op::InstanceNormalization}, groupNorm);
  table.add({Op::BatchNormalization}, batchNorm);
  table.add({Op::MeanVarianceNormalization}, meanVarianceNorm);
  table.add({Op::LpNormalization}, lpNorm);
  table.add({Op::LRN}, localResponseNorm);
}

}  // namespace onnxfold::reference
