#include "core/base/random.h"

#include <algorithm>
#include <cmath>

#include "core/base/hash.h"
#include "core/ops/math_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

Reals draw(const Call& call, const RandomParams& params, const Shape& shape) {
  Random random(hashCombine(call.context().seedFor(call.node()), params.seed.value_or(0)));
  Reals numbers = Reals::filled(shape);
  for (double& number : numbers)
    number = params.offset + params.scale * (params.normal ? random.normal() : random.uniform());
  return numbers;
}

void randomTensor(Call& call) {
  const auto params = call.params<RandomParams>();
  call.give(draw(call, params, call.has(0) ? call.input(0).shape() : params.shape).to(params.type));
}

void bernoulli(Call& call) {
  const auto params = call.params<RandomParams>();
  const Tensor& chances = call.input(0);
  call.give(mapElements(
      params.type, [](double u, double chance) { return u < chance; }, draw(call, params, chances.shape()).release(),
      chances));
}

void multinomial(Call& call) {
  const auto params = call.params<RandomParams>();
  const Reals bounds(softmax(call.inputOfRank(0, 2), {1})),
      samples = draw(call, params, {call.input(0).dim(0), params.samples});
  const int64_t classes = call.input(0).dim(1);
  require(classes > 0, "there is no class to draw");
  Lanes(samples.shape(), 1).forEach([&](int64_t start, int64_t row) {
    double* bound = bounds.data() + row * classes;
    for (int64_t i = 1; i < classes; ++i) bound[i] += bound[i - 1];
    for (double& sample : std::span(samples.data() + start, params.samples)) {
      sample = static_cast<double>(std::upper_bound(bound, bound + classes - 1, sample) - bound);
    }
  });
  call.give(samples.to(params.type));
}

void dropout(Call& call) {
  const auto params = call.params<DropoutParams>();
  const auto random = call.params<RandomParams>();
  const Tensor& x = call.input(0);
  if (params.isIdle()) {
    call.give(x);
    if (call.wants(1)) call.setOutput(1, expand(Tensor::scalar(random.type, 1), x.shape()));
    return;
  }
  require(params.ratio > 0 && params.ratio < 1, "the ratio ", params.ratio, " is out of range");
  const Tensor mask =
      mapElements(random.type, [&](double u) { return u >= params.ratio; }, draw(call, random, x.shape()).release());
  call.give(
      mapElements(x.type(), [&](double value, double kept) { return value * kept / (1 - params.ratio); }, x, mask));
  call.setOutput(1, mask);
}

}  // namespace

void addRandomKernels(KernelTable& table) {
  table.add({Op::RandomNormal, Op::RandomNormalLike, Op::RandomUniform, Op::RandomUniformLike}, randomTensor);
  table.add({Op::Bernoulli}, bernoulli);
  table.add({Op::Multinomial}, multinomial);
  table.add({Op::Dropout}, dropout);
}

}  // namespace onnxfold::reference
