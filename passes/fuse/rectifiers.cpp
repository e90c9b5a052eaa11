#include <algorithm>

#include "core/tensor/transform.h"
#include "passes/fuse/algebra.h"
#include "passes/fuse/fuse.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

/// The input where it is positive, and elsewhere the input times sign * slope.
struct Rectifier {
  const Value *input = nullptr, *slope = nullptr;
  double sign = 1;
};

/// The operands of a Mul by a constant.
std::optional<Rectifier> slopeProduct(const Value& value) {
  const Node* mul = soleProducer(value, Op::Mul);
  if (mul == nullptr || !hasTrait(*mul, kElementwise) || !isFloatOrHalf(value.type())) return std::nullopt;
  const size_t side = mul->constantInput(0) != nullptr ? 0 : 1;
  if (mul->constantInput(side) == nullptr || !broadcastsInto(mul->input(side), mul->input(1 - side)))
    return std::nullopt;
  return Rectifier{&mul->input(1 - side), &mul->input(side)};
}

/// Max(x, slope * x), for slopes up to 1.
std::optional<Rectifier> fromMax(const Node& max) {
  for (size_t side = 0; side < 2 && max.inputCount() == 2; ++side) {
    const std::optional<Rectifier> product = slopeProduct(max.input(side));
    if (!product || product->input != &max.input(1 - side)) continue;
    const std::vector<double> slopes = product->slope->constant()->toDoubles();
    if (std::all_of(slopes.begin(), slopes.end(), [](double slope) { return slope > 0 && slope <= 1; })) return product;
  }
  return std::nullopt;
}

/// Where(x > 0, x, slope * x), or the same with Less.
std::optional<Rectifier> fromWhere(const Node& where) {
  const Node* test = where.input(0).soleUser() != nullptr ? where.input(0).producer() : nullptr;
  const std::optional<ScalarOperation> comparison = test != nullptr ? scalarOperation(*test) : std::nullopt;
  if (!comparison || comparison->number != 0) return std::nullopt;
  const bool greater = test->is(Op::Greater) || test->is(Op::GreaterOrEqual);
  if (!greater && !test->is(Op::Less) && !test->is(Op::LessOrEqual)) return std::nullopt;
  const size_t positive = greater != comparison->numberFirst ? 1 : 2;
  const std::optional<Rectifier> product = slopeProduct(where.input(3 - positive));
  const bool fits = product && product->input == comparison->operand && product->input == &where.input(positive);
  return fits ? product : std::nullopt;
}

/// Relu(x) + slope * Relu(-x), or with a Sub, as Keras writes it.
std::optional<Rectifier> fromSum(const Node& root) {
  for (size_t side = 0; side < (root.is(Op::Add) ? 2 : 1); ++side) {
    const Node* positive = soleProducer(root.input(side), Op::Relu);
    const auto product = positive != nullptr ? slopeProduct(root.input(1 - side)) : std::nullopt;
    const Node* negative = product ? soleProducer(*product->input, Op::Relu) : nullptr;
    if (negative == nullptr) continue;
    const Linear line = Linear::of(negative->input(0));
    if (line.input != &positive->input(0) || line.scale != -1 || line.shift != 0) continue;
    return Rectifier{line.input, product->slope, root.is(Op::Add) ? -1.0 : 1.0};
  }
  return std::nullopt;
}

std::optional<Rectifier> matchRectifier(const Node& root) {
  return root.is(Op::Max) ? fromMax(root) : root.is(Op::Where) ? fromWhere(root) : fromSum(root);
}

Outcome fuseLeakyRelu(const Node& root, Patch& patch) {
  const std::optional<Rectifier> rectifier = matchRectifier(root);
  const std::optional<double> slope = rectifier ? scalarOf(*rectifier->slope) : std::nullopt;
  if (!slope) return noMatch();
  const ActivationParams params{Op::LeakyRelu, rectifier->sign * *slope};
  return patch.replace(root, patch.add(Op::LeakyRelu, {rectifier->input}, params));
}

Outcome fusePRelu(const Node& root, Patch& patch) {
  const std::optional<Rectifier> rectifier = matchRectifier(root);
  if (!rectifier || patch.opset() < 7) return noMatch();
  const Value* slope = rectifier->slope;
  if (rectifier->sign < 0) {
    if (!mayRewriteConstant(*slope)) return noMatch();
    slope = &patch.constant(scaled(*slope->constant(), Tensor::scalar(ElementType::Float, -1)));
  }
  return patch.replace(root, patch.add(Op::PRelu, {rectifier->input, slope}));
}

}  // namespace
}  // namespace fuse

Pass fuseLeakyReluPass() {
  return {.name = "fuse-leaky-relu",
          .description = "Finds LeakyRelu where it is written with Max, Where or two Relus.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .rules = {{"leaky-relu", {Op::Max, Op::Where, Op::Add, Op::Sub}, fuse::fuseLeakyRelu}}};
}

Pass fusePReluPass() {
  return {
      .name = "fuse-prelu",
      .description = "Turns a written-out rectifier with many slopes into PRelu, which ONNX Runtime runs more slowly.",
      .phase = Phase::Fuse,
      .targets = kForFusingTargets,
      .byDefault = false,
      .rules = {{"prelu", {Op::Max, Op::Where, Op::Add, Op::Sub}, fuse::fusePRelu}}};
}

}  // namespace onnxfold
