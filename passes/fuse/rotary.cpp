#include <algorithm>

#include "passes/fuse/fuse.h"
#include "passes/fuse/patterns.h"
#include "passes/match/repetition.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

/// Whether the value is the front (0) or back (1) half of the last axis of `x`, which has rank 4.
/// If `interleaved`, these are its even and its odd elements.
bool isHalfOf(const Value& value, const Value& x, int64_t which, bool interleaved = false) {
  const Node* node = value.producer();
  const int64_t half = *lastSize(x) / 2;
  if (node == nullptr || node->inputIf(0) != &x || lastSize(value) != half) return false;
  if (node->is(Op::Split)) return !interleaved && node->outputCount() == 2 && value.outputIndex() == which;
  const std::optional<SliceParams> params = node->is(Op::Slice) ? tryRead<SliceParams>(*node) : std::nullopt;
  return params && std::all_of(params->axes.begin(), params->axes.end(), [&](const SliceParams::Axis& axis) {
           const Dim& size = (*x.shape())[axis.axis];
           const SliceSpan span = axis.resolve(size);
           if (axis.axis != 3) return span.step == 1 && span.count == size;
           return interleaved ? span.step == 2 && span.start == which : span.step == 1 && span.start == which * half;
         });
}

const Value& beforeReshaping(const Value* value) {
  const Node* node = value->producer();
  return node != nullptr && hasTrait(*node, kReshaping) ? node->input(0) : *value;
}

/// Each pair (a, b) of neighbours as (-b, a): the two are stacked on a new last axis, which is then merged.
bool isPairRotationOf(const Value& value, const Value& x) {
  const Node* concat = value.shape() == x.shape() ? soleProducer(beforeReshaping(&value), Op::Concat) : nullptr;
  if (concat == nullptr || concat->inputCount() != 2) return false;
  if (lastSize(concat->input(0)) != 1 || lastSize(concat->output()) != 2) return false;
  const Node* neg = beforeReshaping(&concat->input(0)).producerIf(Op::Neg);
  return neg != nullptr && isHalfOf(beforeReshaping(&neg->input(0)), x, 1, true) &&
         isHalfOf(beforeReshaping(&concat->input(1)), x, 0, true);
}

/// Concat(-back, front).
bool isRotationOf(const Value& value, const Value& x) {
  const Node* concat = soleProducer(value, Op::Concat);
  if (concat == nullptr || concat->inputCount() != 2 || read<AxisParams>(*concat).axis != 3) return false;
  const Node* neg = concat->input(0).producerIf(Op::Neg);
  return neg != nullptr && isHalfOf(neg->input(0), x, 1) && isHalfOf(concat->input(1), x, 0);
}

const Value* addConstantHalf(Patch& patch, const Tensor& table, bool interleaved) {
  const std::vector<double> numbers = table.toDoubles();
  const int64_t half = table.dim(-1) / 2;
  std::vector<double> halves;
  for (auto row = numbers.begin(); row != numbers.end(); row += 2 * half) {
    for (int64_t i = 0; i < half; ++i) {
      const auto number = row + (interleaved ? 2 * i : i);
      if (*number != number[interleaved ? 1 : half]) return nullptr;
      halves.push_back(*number);
    }
  }
  Shape shape = table.shape();
  shape.back() = half;
  return &patch.constant(Tensor::ofDoubles(table.type(), shape, halves));
}

/// The half that a table's last axis holds twice, with the same rows in any shape; or null.
const Value* addHalf(Patch& patch, const Value& table, bool interleaved, int depth = 0) {
  constexpr int kDeepest = 6;
  if (table.constant() != nullptr) return addConstantHalf(patch, *table.constant(), interleaved);
  const Node* node = table.producer();
  if (node == nullptr || depth == kDeepest || !table.rank()) return nullptr;
  if (const std::optional<Repetition> pairs = interleaved ? Repetition::endingAt(*node) : std::nullopt) {
    Ints factors(*table.rank(), 1);
    factors.back() = 2;
    return pairs->factors == factors ? pairs->source : nullptr;
  }
  if (node->is(Op::Concat)) {
    const bool doubles = !interleaved && node->inputCount() == 2 && &node->input(0) == &node->input(1);
    return doubles && read<AxisParams>(*node).axis == *table.rank() - 1 ? &node->input(0) : nullptr;
  }
  if (hasTrait(*node, kReshaping)) {
    return lastSize(node->input(0)) == lastSize(table) ? addHalf(patch, node->input(0), interleaved, depth + 1)
                                                       : nullptr;
  }
  const std::optional<ScalarOperation> scale = scaling(*node);
  if (!scale && !node->is(Op::Cos) && !node->is(Op::Sin) && !node->is(Op::Cast)) return nullptr;
  const Value* half = addHalf(patch, scale ? *scale->operand : node->input(0), interleaved, depth + 1);
  if (half == nullptr) return nullptr;
  return &patch.addLike(*node, node->inputsWith(scale && scale->numberFirst ? 1 : 0, *half)).output();
}

/// The table as the operator takes it, [batch, length, half], or null.
const Value* addTable(Patch& patch, const Value& table, const Value& x, bool interleaved) {
  const Dims& shape = *x.shape();
  const bool fits = broadcastsInto(table, x) && table.facts().dim(-1) == shape[3] && table.rank() >= 2 &&
                    table.facts().dim(-3).value_or(1) == 1;
  const Value* half = fits ? addHalf(patch, table, interleaved) : nullptr;
  if (half == nullptr || !half->shape()) return nullptr;
  const Dims wanted = {table.facts().dim(-4).value_or(1), *table.facts().dim(-2), *lastSize(x) / 2};
  if (half->shape() != wanted) {
    const std::optional<Ints> target = reshapeTarget(wanted, *half->shape());
    if (!target) return nullptr;
    half = &addReshape(patch, *half, *target);
  }
  if (wanted[1] != shape[2]) half = &addExpand(patch, *half, 3, 1, x, 2);
  return wanted[0] == shape[0] ? half : &addExpand(patch, *half, 3, 0, x, 0);
}

/// x * cos + rotated(x) * sin.
Outcome fuseProducts(const Node& root, const Node& direct, const Node& rotated, Patch& patch) {
  for (const Value* x : direct.inputs()) {
    if (x->rank() != 4 || lastSize(*x).value_or(0) < 2 || *lastSize(*x) % 2 != 0 || !isFloatOrHalf(x->type())) continue;
    for (const Value* rotation : rotated.inputs()) {
      const bool interleaved = isPairRotationOf(*rotation, *x);
      if (!interleaved && !isRotationOf(*rotation, *x)) continue;
      if (!patch.allows(Op::RotaryEmbedding)) return miss(root, "it ends a RotaryEmbedding, which needs --opset 23");
      const Value* cos = addTable(patch, otherInput(direct, *x), *x, interleaved);
      const Value* sin = addTable(patch, otherInput(rotated, *rotation), *x, interleaved);
      if (cos == nullptr || sin == nullptr)
        return miss(root, "its tables are not known to hold one half twice for all heads");
      const bool isStored = otherInput(direct, *x).constant() || otherInput(rotated, *rotation).constant();
      if (isStored && patch.target() != Target::OnnxRuntime)
        return miss(root, "it ends a RotaryEmbedding, which OpenCV refuses with constant tables");
      return patch.replace(root, patch.add(Op::RotaryEmbedding, {x, cos, sin}, RotaryParams{interleaved}));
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
          .description = "Finds RotaryEmbedding in its rotate-half and its interleaved form.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .changesRounding = true,
          .rules = {{"rotary-embedding", {Op::Add}, fuse::fuseRotary}}};
}

}  // namespace onnxfold
