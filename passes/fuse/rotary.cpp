#include <algorithm>

#include "passes/fuse/fuse.h"
#include "passes/match/repetition.h"

namespace onnxfold::fuse {
namespace {

/// Whether the value is the front (0) or back (1) half of the last axis of `x`, which has rank 4.
/// If `interleaved`, these are its even and its odd elements.
bool isHalfOf(const Value& value, const Value& x, int64_t which, bool interleaved) {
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
  constexpr int kMaxDepth = 6;
  if (table.constant() != nullptr) return addConstantHalf(patch, *table.constant(), interleaved);
  const Node* node = table.producer();
  if (node == nullptr || depth == kMaxDepth || !table.rank()) return nullptr;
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

Pattern maybeReshaped(const Pattern& inner) { return call(opsWith(kReshaping), {inner}).shared() | inner; }

/// ONNX Runtime's operator looks each token up in its tables. Here each has a row of its own.
const Value& addMicrosoftRotary(Patch& patch, const Value& x, const Value& cos, const Value& sin, bool interleaved) {
  const Value& tokens = patch.add(Op::Gather, {&patch.add(Op::Shape, {&cos}), &patch.list({0, 1})}, AxisParams{0});
  const Value& count = patch.add(Op::ReduceProd, {&tokens}, ReduceParams{{0}, false});
  const Value& rows =
      patch.add(Op::Range, {&patch.scalar(ElementType::Int64, 0), &count, &patch.scalar(ElementType::Int64, 1)});
  const Value& positions = patch.add(Op::Reshape, {&rows, &tokens});
  const auto flat = [&](const Value& table) { return &patch.add(Op::Flatten, {&table}, AxisParams{2}); };
  return patch.add(Op::MsRotaryEmbedding, {&x, &positions, flat(cos), flat(sin)}, RotaryParams{interleaved});
}

/// RoPE: x * cos + rotated(x) * sin.
Rule rotaryEmbedding(Op op) {
  const Pattern input =
      floats().where([](const Value& x) { return x.rank() == 4 && lastSize(x) >= 2 && *lastSize(x) % 2 == 0; });
  const Pattern first, second, cosines, sines;
  const Pattern halves = Concat(Neg(second).shared(), first);
  // Each pair (a, b) of neighbours as (-b, a): the two are stacked on a new last axis, which is then merged.
  const Pattern pairs =
      Concat(maybeReshaped(Neg(maybeReshaped(second)).shared()), maybeReshaped(first)).where([](const Value& stack) {
        return lastSize(stack.producer()->input(0)) == 1 && lastSize(stack) == 2;
      });
  const Pattern rotated = maybeReshaped(pairs) | halves;
  return fusion(
      "rotary-embedding", Add(Mul(input, cosines), Mul(rotated, sines)), [=](const Match& match, Patch& patch) {
        const Node& root = match.root();
        const Value& x = match[input];
        const bool interleaved = match.find(pairs) != nullptr;
        if (interleaved ? match[rotated].shape() != x.shape()
                        : tryRead<AxisParams>(match.node(halves)).value_or(AxisParams()).axis != 3)
          return noMatch();
        if (!isHalfOf(match[first], x, 0, interleaved) || !isHalfOf(match[second], x, 1, interleaved)) return noMatch();
        if (!patch.allows(op)) return miss(root, patch.refusalOf(op));
        if (op == Op::MsRotaryEmbedding &&
            (x.type() != ElementType::Float || !patch.mayRequireNonZero((*x.shape())[0]) ||
             !patch.mayRequireNonZero((*x.shape())[2])))
          return miss(root, "ONNX Runtime's RotaryEmbedding takes only floats, and no empty input");
        const Value *cos = addTable(patch, match[cosines], x, interleaved),
                    *sin = addTable(patch, match[sines], x, interleaved);
        if (cos == nullptr || sin == nullptr)
          return miss(root, "its tables are not known to hold one half twice for all heads");
        if ((match[cosines].constant() || match[sines].constant()) && patch.target().has(Fault::RopeConstantTables))
          return miss(root, "it ends a RotaryEmbedding, which OpenCV refuses with constant tables");
        if (op == Op::MsRotaryEmbedding)
          return patch.replace(root, addMicrosoftRotary(patch, x, *cos, *sin, interleaved));
        return patch.replace(root, patch.add(Op::RotaryEmbedding, {&x, cos, sin}, RotaryParams{interleaved}));
      });
}

}  // namespace

Pass fuseRotaryPass() {
  return {.name = "fuse-rotary",
          .description = "Finds RotaryEmbedding (RoPE) in its rotate-half and its interleaved form.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .changesRounding = true,
          .isChoice = true,
          .rules = {rotaryEmbedding(Op::RotaryEmbedding)}};
}

Pass ortRotaryPass() {
  return {.name = "ort-rotary",
          .description = "Writes ONNX Runtime's RotaryEmbedding, which any opset can hold.",
          .phase = Phase::Fuse,
          .needs = Form::ContribOps,
          .changesRounding = true,
          .isChoice = true,
          .rules = {rotaryEmbedding(Op::MsRotaryEmbedding)}};
}

}  // namespace onnxfold::fuse
