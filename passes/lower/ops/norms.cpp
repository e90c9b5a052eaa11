#include "core/ops/math_params.h"
#include "core/ops/permutation.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

Ints axesFrom(int64_t first, const Term& x) {
  const Ints all = identityPerm(x.rank());
  return {all.begin() + first, all.end()};
}

/// A list of one number per channel, in a shape that broadcasts to an image.
Term perChannel(const Term& list, const Term& image) {
  const Ints all = identityPerm(image.rank() - 1);
  return list.cast(image.type()).unsqueeze({all.begin() + 1, all.end()});
}

/// Squares overflow the 16-bit types, so the operators compute in float.
Term widened(const Term& x) { return x.cast(x.type() == ElementType::Double ? x.type() : ElementType::Float); }

Results layerNorm(Formula& f) {
  const Attributes& attributes = f.node().attributes();
  // An axis that counts from the end needs no rank.
  Ints axes = {attributes.getInt("axis", -1)};
  while (axes.back() + 1 != (axes[0] < 0 ? 0 : f[0].rank())) axes.push_back(axes.back() + 1);
  const bool centers = f.node().is(LayerNormalization);
  const std::vector<Term> parts = normalize(widened(f[0]), axes, attributes.getFloat("epsilon", 1e-5F), centers);
  const Term scaled = parts[0].cast(f[1].type()) * f[1];
  Results results = f.has(2) ? scaled + f[2] : scaled;
  for (size_t i = 1; i < parts.size(); ++i)
    results.push_back(parts[i].cast(elementTypeFrom(attributes.getInt("stash_type", 1))));
  return results;
}

Results groupNorm(Formula& f) {
  const auto params = f.params<NormParams>();
  const Term x = widened(f[0]);
  if (f.node().is(InstanceNormalization)) {
    const Term normal = normalize(x, axesFrom(2, x), params.epsilon, true)[0];
    return (normal * perChannel(f[1], x) + perChannel(f[2], x)).cast(f[0].type());
  }
  const Term groups = f.ints({params.groups});
  const Term rows = x.reshape({x.size(0), groups, x.count(1, x.rank()) / groups});
  const auto filled = [&](double number) { return f.of(Tensor::filled(x.type(), {params.groups}, number)); };
  const Term scale = params.scalesPerGroup ? f[1].cast(x.type()) : filled(1),
             shift = params.scalesPerGroup ? f[2].cast(x.type()) : filled(0);
  const Term normal = f(InstanceNormalization, {rows, scale, shift}, NormParams{.epsilon = params.epsilon})
                          .reshape({x.sizes(0, x.rank())});
  return (params.scalesPerGroup ? normal : normal * perChannel(f[1], x) + perChannel(f[2], x)).cast(f[0].type());
}

Results batchNorm(Formula& f) {
  const auto params = f.params<BatchNormParams>();
  const Term x = widened(f[0]);
  const auto spread = [&](const Term& list) { return params.spatial ? perChannel(list, x) : list.cast(x.type()); };
  Ints others = axesFrom(1, x);
  others[0] = 0;
  const Term mean = params.training ? x.reduce(ReduceMean, others, false) : f[3].cast(x.type()),
             centered = x - spread(mean);
  const Term variance = params.training ? (centered * centered).reduce(ReduceMean, others, false) : f[4].cast(x.type());
  Results results = (centered * spread(f[1].cast(x.type()) / (variance + params.epsilon).apply(Sqrt)) + spread(f[2]))
                        .cast(f[0].type());
  if (!params.training) return results;
  for (const auto& [running, now] : {std::pair(f[3], mean), std::pair(f[4], variance)})
    results.push_back(running * params.momentum + now.cast(running.type()) * (1 - params.momentum));
  return results;
}

Results skipNorm(Formula& f) {
  const bool centers = f.node().is(SkipLayerNormalization);
  const size_t bias = centers ? 4 : 3;
  const Term sum = (f.has(bias) ? f[0] + f[bias] : f[0]) + f[1];
  const NormParams params{.axis = sum.rank() - 1, .epsilon = f.params<NormParams>().epsilon};
  const std::vector<Term> parts = normalize(widened(sum), {-1}, params.epsilon, centers);
  const Term normal = centers ? f(LayerNormalization, {sum, f[2], f.node().inputIf(3)}, params)
                              : f(RMSNormalization, {sum, f[2]}, params);
  return {normal, centers ? static_cast<const Value*>(parts[1]) : nullptr, parts.back(), sum};
}

/// The operator gives 0 for a vector of zeros.
Results lpNorm(Formula& f) {
  const auto params = f.params<LpNormParams>();
  const Term length = f[0].reduce(params.p == 1 ? ReduceL1 : ReduceL2, {params.axis});
  return f[0] / where(less(0, length), length, 1);
}

Results localResponseNorm(Formula& f) {
  const auto params = f.params<LrnParams>();
  const Term x = f[0];
  PadParams pad{.begin = Dims(x.rank()), .end = Dims(x.rank()), .value = Tensor::scalar(x.type(), 0)};
  pad.begin[1] = (params.size - 1) / 2;
  pad.end[1] = params.size / 2;
  const Term squares = f(Pad, {x * x}, pad);
  Term sum = squares.slice(1, params.size - 1, INT64_MAX);
  for (int64_t i = 0; i + 1 < params.size; ++i) sum = sum + squares.slice(1, i, i + 1 - params.size);
  return x / binary(Pow, sum * (params.alpha / static_cast<double>(params.size)) + params.bias, params.beta);
}

}  // namespace

std::vector<Term> normalize(const Term& x, const Ints& axes, float epsilon, bool centers) {
  const Term mean = x.reduce(ReduceMean, axes), centered = centers ? x - mean : x;
  // With Pow, runtimes recognize the norm.
  const Term deviation = (binary(Pow, centered, 2).reduce(ReduceMean, axes) + epsilon).apply(Sqrt);
  if (!centers) return {centered / deviation, 1 / deviation};
  return {centered / deviation, mean, 1 / deviation};
}

void addNorms(Decompositions& table) {
  table.add({LayerNormalization, RMSNormalization}, layerNorm);
  table.add({GroupNormalization, InstanceNormalization}, groupNorm);
  table.add({BatchNormalization}, batchNorm);
  table.add({SkipLayerNormalization, SkipSimplifiedLayerNormalization}, skipNorm);
  table.add({LpNormalization}, lpNorm);
  table.add({LRN}, localResponseNorm);
  table.add({MeanVarianceNormalization}, [](Formula& f) -> Results {
    const auto params = f.params<MeanVarianceParams>();
    const Term centered = f[0] - f[0].reduce(ReduceMean, params.axes);
    return centered / ((centered * centered).reduce(ReduceMean, params.axes).apply(Sqrt) + params.epsilon);
  });
}

}  // namespace onnxfold::lower
