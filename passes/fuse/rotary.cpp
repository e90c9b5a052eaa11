#include <algorithm>

#include "passes/fuse/fuse.h"
#include "passes/fuse/patterns.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

/// Whether the value is the front (0) or back (1) half of the last axis of `x`, which has rank 4.
bool isHalfOf(const Value& value, const Value& x, int64_t which) {
  const Node* node = value.producer();
  const int64_t half = *lastSize(x) / 2;
  if (node == nullptr || node->inputIf(0) != &x || lastSize(value) != half) return false;
  if (node->is(Op::Split)) return node->outputCount() == 2 && value.outputIndex() == which;
  const std::optional<SliceParams> params = node->is(Op::Slice) ? tryRead<SliceParams>(*node) : std::nullopt;
  return params && std::all_of(params->axes.begin(), params->axes.end(), [&](const SliceParams::Axis& axis) {
           const Dim& size = (*x.shape())[axis.axis];
           const SliceSpan span = axis.resolve(size);
           return span.step == 1 && (axis.axis == 3 ? span.start == which * half : span.count == size);
         });
}

/// Concat(-back, front).
bool isRotationOf(const Value& value, const Value& x) {
  const Node* concat = soleProducer(value, Op::Concat);
  if (concat == nullptr || concat->inputCount() != 2 || read<AxisParams>(*concat).axis != 3) return false;
  const Node* neg = concat->input(0).producerIf(Op::Neg);
  return neg != nullptr && isHalfOf(neg->input(0), x, 1) && isHalfOf(concat->input(1), x, 0);
}

const Value* addConstantHalf(Patch& patch, const Tensor& table) {
  const std::vector<double> numbers = table.toDoubles();
  const int64_t half = table.dim(-1) / 2;
  std::vector<double> halves;
  for (auto row = numbers.begin(); row != numbers.end(); row += 2 * half) {
    if (!std::equal(row, row + half, row + half)) return nullptr;
    halves.insert(halves.end(), row, row + half);
  }
  Shape shape = table.shape();
  shape.back() = half;
  return &patch.constant(Tensor::ofDoubles(table.type(), shape, halves));
}

/// The half that a table's last axis holds twice, with the same rows in any shape; or null.
const Value* addHalf(Patch& patch, const Value& table, int depth = 0) {
  constexpr int kDeepest = 6;
  if (table.constant() != nullptr) return addConstantHalf(patch, *table.constant());
  const Node* node = table.producer();
  if (node == nullptr || depth == kDeepest || !table.rank()) return nullptr;
  if (node->is(Op::Concat)) {
    const bool doubles = node->inputCount() == 2 && &node->input(0) == &node->input(1);
    return doubles && read<AxisParams>(*node).axis == *table.rank() - 1 ? &node->input(0) : nullptr;
  }
  if (hasTrait(*node, kReshaping)) {
    return lastSize(node->input(0)) == lastSize(table) ? addHalf(patch, node->input(0), depth + 1) : nullptr;
  }
  const std::optional<ScalarOperation> scale = scaling(*node);
  if (!scale && !node->is(Op::Cos) && !node->is(Op::Sin) && !node->is(Op::Cast)) return nullptr;
  const Value* half = addHalf(patch, scale ? *scale->operand : node->input(0), depth + 1);
  if (half == nullptr) return nullptr;
  return &patch.addLike(*node, node->inputsWith(scale && scale->numberFirst ? 1 : 0, *half)).output();
}

/// The table as the operator takes it, [batch, length, half], or null.
const Value* addTable(Patch& patch, const Value& table, const Value& x) {
  const Dims& shape = *x.shape();
  const bool fits = broadcastsInto(table, x) && table.facts().dim(-1) == shape[3] &&
                    table.facts().dim(-2) == shape[2] && table.facts().dim(-3).value_or(1) == 1;
  const Value* half = fits ? addHalf(patch, table) : nullptr;
  if (half == nullptr || !half->shape()) return nullptr;
  const Dims wanted = {table.facts().dim(-4).value_or(1), shape[2], *lastSize(x) / 2};
  if (half->shape() != wanted) {
    const std::optional<Ints> target = reshapeTarget(wanted, *half->shape());
    if (!target) return nullptr;
    half = &addReshape(patch, *half, *target);
  }
  return wanted[0] == shape[0] ? half : &addExpand(patch, *half, 3, 0, x, 0);
}

/// x * cos + rotated(x) * sin.
Outcome fuseProducts(const Node& root, const Node& direct, const Node& rotated, Patch& patch) {
  for (const Value* x : direct.inputs()) {
    if (x->rank() != 4 || lastSize(*x).value_or(0) < 2 || *lastSize(*x) % 2 != 0 || !isFloatOrHalf(x->type())) continue;
    for (const Value* rotation : rotated.inputs()) {
      if (!isRotationOf(*rotation, *x)) continue;
      if (!patch.allows(Op::RotaryEmbedding)) return miss(root, "it ends a RotaryEmbedding, which needs --opset 23");
      const Value* cos = addTable(patch, otherInput(direct, *x), *x);
      const Value* sin = addTable(patch, otherInput(rotated, *rotation), *x);
      if (cos == nullptr || sin == nullptr)
        return miss(root, "its tables are not known to hold one half twice for all heads");
      return patch.replace(root, patch.add(Op::RotaryEmbedding, {x, cos, sin}, RotaryParams{}));
    }
  }
  return noMatch();
}

Outcome fuseRotary(const Node& add, Patch& patch) {
  const Node *first = soleProducer(add.input(0), Op::Mul), *second = soleProducer(add.input(1), Op::Mul);
  if (first == nullptr || second == nullptr) return noMatch();
  const Outcome outcome = fuseProducts(add, *first, *second, patch);
  return outcome.kind != Outcome::Kind::NoMatch ? outcome : fuseProducts(add, *second, *first, patch);
}

}  // namespace
}  // namespace fuse

Pass fuseRotaryPass() {
  return {.name = "fuse-rotary",
          .description = "Finds RotaryEmbedding in its rotate-half form.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .rules = {{"rotary-embedding", {Op::Add}, fuse::fuseRotary}}};
}

}  // namespace onnxfold
