#include <bit>

#include "core/ops/math_params.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

/// Numbers from 0 to 1, in the shape of the node's input and with its seed.
Term uniform(Formula& f) {
  Attributes attributes;
  attributes.setInt("dtype", static_cast<int64_t>(ElementType::Float));
  if (const std::optional<int64_t> seed = f.params<RandomParams>().seed)
    attributes.setFloat("seed", std::bit_cast<float>(static_cast<int32_t>(*seed)));
  return f.with(RandomUniformLike, {f[0]}, attributes);
}

Results trainingDropout(Formula& f) {
  if (!f.has(2) || tryRead<DropoutParams>(f.node()).value_or(DropoutParams{true}).isIdle()) return {};
  const Term given = f.has(1) ? f[1].cast(ElementType::Float) : f.of(Tensor::scalar(ElementType::Float, 0.5));
  const Term ratio = given * f[2].cast(ElementType::Float), mask = less(uniform(f), ratio).apply(Not);
  return {f[0] * mask.cast(f[0].type()) / (1 - ratio).cast(f[0].type()), mask};
}

}  // namespace

void addRandom(Decompositions& table) {
  table.add({Bernoulli}, [](Formula& f) -> Results {
    return less(uniform(f), f[0].cast(ElementType::Float)).cast(f.result().type());
  });
  table.add({Dropout}, trainingDropout);
}

}  // namespace onnxfold::lower
