#include <algorithm>
#include <utility>

#include "core/sym/analysis.h"
#include "passes/match/pieces.h"
#include "passes/match/quantization.h"
#include "passes/match/reshaping.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace shapes {
namespace {

using namespace match;

const Node* soleReshaping(const Value& value) {
  return value.soleUser() != nullptr && isReshaping(value.producer()) ? value.producer() : nullptr;
}

/// Squeezes or Unsqueezes in a row, whose axes count from the front, merge without a known rank.
Outcome mergeAxes(const Node& inner, const Node& outer, Patch& patch) {
  const bool adds = outer.is(Op::Unsqueeze);
  if (inner.op() != outer.op() || (!adds && !outer.is(Op::Squeeze))) return noMatch();
  const auto wide = tryRead<AxesParams>(adds ? outer : inner), narrow = tryRead<AxesParams>(adds ? inner : outer);
  if (!wide || !narrow) return noMatch();
  AxesParams both = *wide;
  for (int64_t axis : narrow->axes) {
    for (const int64_t taken : wide->axes) axis += taken <= axis ? 1 : 0;
    both.axes.push_back(axis);
  }
  std::sort(both.axes.begin(), both.axes.end());
  return patch.replace(outer, both, {&inner.input(0)});
}

/// A later link may be one step from an earlier one though no two neighbours merge, so it looks a few links back.
Outcome mergeChain(const Node& outer, Patch& patch) {
  constexpr int kMaxLinks = 4;
  const Node* inner = outer.input(0).producer();
  if (!isReshaping(inner)) return noMatch();
  const Node* link = inner;
  for (int i = 0; i < kMaxLinks && isReshaping(link); ++i, link = link->input(0).producer()) {
    const Value* result = reshapeLike(patch, link->input(0), outer);
    if (result == nullptr && outer.output().shape())
      result = reshapeTo(patch, link->input(0), *outer.output().shape(), nonZeroSize(*link));
    if (result != nullptr) return patch.replace(outer, *result);
  }
  if (!outer.output().shape()) return mergeAxes(*inner, outer, patch);
  return miss(outer, "no one Reshape gives its shape for every size of the input");
}

/// The input of a node that treats each element, or each row of the last axis, on its own.
struct RowStep {
  const Node* node;
  size_t data;
  bool needsRows;
};

std::optional<RowStep> rowStep(const Node* node) {
  if (node == nullptr || node->output().soleUser() == nullptr || readsDequantized(*node)) return std::nullopt;
  if (node->is(Op::MatMul)) return node->input(1).rank() == 2 ? std::optional(RowStep{node, 0, true}) : std::nullopt;
  if (!hasTrait(*node, kElementwise) || node->is(Op::Identity)) return std::nullopt;
  std::optional<size_t> data;
  bool needsRows = false;
  for (size_t i = 0; i < node->inputCount(); ++i) {
    const Tensor* constant = node->constantInput(i);
    if (!node->hasInput(i) || (constant != nullptr && constant->size() == 1)) continue;
    if (constant != nullptr && constant->rank() == 1) {
      needsRows = true;
    } else if (std::exchange(data, i)) {
      return std::nullopt;
    }
  }
  if (!data || (needsRows && !sameShape(node->input(*data).facts(), node->output().facts()))) return std::nullopt;
  return RowStep{node, *data, needsRows};
}

bool sameRows(const Value& a, const Value& b) {
  const auto left = a.facts().dim(-1), right = b.facts().dim(-1);
  return left && right && provablyEqual(*left, *right);
}

Outcome mergeAroundRows(const Node& outer, Patch& patch) {
  constexpr size_t kMaxSteps = 6;
  if (!broadcastsFreely(patch)) return noMatch();
  std::vector<RowStep> steps;
  const Value* top = &outer.input(0);
  for (auto step = rowStep(top->producer()); step && steps.size() < kMaxSteps; step = rowStep(top->producer())) {
    steps.push_back(*step);
    top = &step->node->input(step->data);
  }
  const Node* inner = steps.empty() ? nullptr : soleReshaping(*top);
  if (inner == nullptr) return noMatch();
  const Value* value = &inner->input(0);
  const bool needsRows = std::any_of(steps.begin(), steps.end(), [](const RowStep& step) { return step.needsRows; });
  if (needsRows && (!sameRows(*value, *top) || *value->rank() < 2)) return noMatch();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Value& next = patch.addLike(*step->node, step->node->inputsWith(step->data, *value)).output();
    // OpenCV does not let a constant of one element raise the rank.
    if (next.rank() != value->rank()) return noMatch();
    value = &next;
  }
  value = reshapeLike(patch, *value, outer);
  return value != nullptr ? patch.replace(outer, *value) : noMatch();
}

/// Operands that are reshaped alike are reshaped once, afterwards.
Outcome sinkBelowBinary(const Node& node, Patch& patch) {
  if (node.inputCount() != 2 || !hasTrait(node, kElementwise)) return noMatch();
  const Node *left = soleReshaping(node.input(0)), *right = soleReshaping(node.input(1));
  if (left == nullptr || right == nullptr || !sameShape(left->output().facts(), right->output().facts()))
    return noMatch();
  if (!sameShape(left->input(0).facts(), right->input(0).facts())) return noMatch();
  const Value& result = patch.addLike(node, {&left->input(0), &right->input(0)}).output();
  return patch.replace(node, patch.addLike(*left, left->inputsWith(0, result)));
}

/// The operand without the leading 1s that it has beyond a rank. Null if that takes a node which stays.
const Value* withRankAtMost(Patch& patch, const Value& operand, int64_t rank) {
  if (!operand.shape()) return nullptr;
  if (*operand.rank() <= rank) return &operand;
  const auto kept = operand.shape()->end() - rank;
  if (!std::all_of(operand.shape()->begin(), kept, [](const Dim& size) { return size == 1; })) return nullptr;
  const Dims shape(kept, operand.shape()->end());
  if (mayRewriteConstant(operand)) return &patch.constant(operand.constant()->reshaped(*toNumbers(shape)));
  const Node* reshaping = soleReshaping(operand);
  return reshaping != nullptr ? reshapeTo(patch, reshaping->input(0), shape) : nullptr;
}

/// Leading 1s that are put on for a binary operator and reshaped away after it.
Outcome dropLeadingOnes(const Node& outer, Patch& patch) {
  const Node* binary = outer.input(0).soleUser() != nullptr ? outer.input(0).producer() : nullptr;
  if (binary == nullptr || !broadcastsFreely(patch) || binary->inputCount() != 2 || binary->is(Op::Clip) ||
      !hasTrait(*binary, kElementwise))
    return noMatch();
  for (const size_t side : {0, 1}) {
    const Node* inner = soleReshaping(binary->input(side));
    const Value* other =
        prependsOnes(inner) ? withRankAtMost(patch, binary->input(1 - side), *inner->input(0).rank()) : nullptr;
    if (other == nullptr) continue;
    const Operands inputs = side == 0 ? Operands{&inner->input(0), other} : Operands{other, &inner->input(0)};
    if (const Value* result = reshapeLike(patch, patch.addLike(*binary, inputs).output(), outer))
      return patch.replace(outer, *result);
  }
  return noMatch();
}

/// The batch axes of a Reshape that keeps the last two.
std::optional<Dims> regroupedBatch(const Node* reshaping) {
  if (reshaping == nullptr || reshaping->input(0).rank() < 2 || reshaping->output().rank() < 2) return std::nullopt;
  const Dims &before = *reshaping->input(0).shape(), &after = *reshaping->output().shape();
  if (!provablyEqual(Dims(before.end() - 2, before.end()), Dims(after.end() - 2, after.end()))) return std::nullopt;
  return Dims(before.begin(), before.end() - 2);
}

Outcome unflattenBatches(const Node& matMul, Patch& patch) {
  const Node *left = soleReshaping(matMul.input(0)), *right = soleReshaping(matMul.input(1));
  const auto leftBatch = regroupedBatch(left), rightBatch = regroupedBatch(right);
  if (!leftBatch || !rightBatch || !provablyEqual(*leftBatch, *rightBatch)) return noMatch();
  const Dims &a = *left->output().shape(), &b = *right->output().shape();
  if (!provablyEqual(Dims(a.begin(), a.end() - 2), Dims(b.begin(), b.end() - 2))) return noMatch();
  const Value& product = patch.add(Op::MatMul, {&left->input(0), &right->input(0)});
  const Node* after = matMul.output().soleUser();
  const bool merges = isReshaping(after) && &after->input(0) == &matMul.output();
  const Value* result =
      merges ? reshapeLike(patch, product, *after) : reshapeTo(patch, product, *matMul.output().shape());
  return result != nullptr ? patch.replace(merges ? *after : matMul, *result) : noMatch();
}

/// Tensors that are each given a new axis and joined along it can be joined first.
Outcome reshapeAfterStack(const Node& concat, Patch& patch) {
  const auto params = tryRead<AxisParams>(concat);
  if (!params || concat.inputCount() < 2 || !concat.output().shape()) return noMatch();
  Dims item = *concat.output().shape();
  item.erase(item.begin() + params->axis);
  if (params->axis == std::ssize(item)) return noMatch();
  Operands items;
  for (const Value* input : concat.inputs()) {
    const Node* reshaping = soleReshaping(*input);
    if (reshaping == nullptr || input->facts().dim(params->axis) != Dim(1)) return noMatch();
    items.push_back(&reshaping->input(0));
    if (!items.back()->shape() || !provablyEqual(*items.back()->shape(), item)) return noMatch();
  }
  const Value* result = reshapeTo(patch, patch.add(Op::Concat, items, *params), *concat.output().shape());
  return result != nullptr ? patch.replace(concat, *result) : noMatch();
}

/// Parts of a Split that all get, or all lose, the same axes of size 1 do so before it.
Outcome reshapeBeforeSplit(const Node& split, Patch& patch) {
  auto params =
      split.outputCount() >= 2 && split.outputCount() <= kMaxParts ? tryRead<SplitParams>(split) : std::nullopt;
  const Node* first = split.output().soleUser();
  if (!params || !toNumbers(params->sizes) || first == nullptr ||
      (!first->is(Op::Unsqueeze) && !first->is(Op::Squeeze)))
    return noMatch();
  const auto axes = tryRead<AxesParams>(*first);
  for (size_t i = 0; i < split.outputCount(); ++i) {
    const Node* user = split.output(i).soleUserIf(first->op());
    const auto own =
        user != nullptr && user->inputIf(0) == &split.output(i) ? tryRead<AxesParams>(*user) : std::nullopt;
    if (!axes || !own || own->axes != axes->axes) return noMatch();
  }
  const int64_t before = params->axis;
  for (const int64_t axis : axes->axes) {
    if (first->is(Op::Squeeze) && axis == before) return noMatch();
    params->axis +=
        first->is(Op::Squeeze) ? -static_cast<int64_t>(axis < before) : static_cast<int64_t>(axis <= params->axis);
  }
  const Node& parts = patch.addNode(Op::Split, {&patch.add(first->op(), {&split.input(0)}, *axes)}, *params);
  for (size_t i = 0; i < split.outputCount(); ++i) patch.rewire(split.output(i).soleUser()->output(), parts.output(i));
  return patch.done();
}

/// The sizes that stand in `shape` for one axis of `source`, if they are numbers and all else is the same.
std::optional<Shape> sizesInPlaceOf(const Dims& shape, const Dims& source, int64_t axis) {
  const int64_t behind = std::ssize(source) - axis - 1;
  if (std::ssize(shape) < axis + behind) return std::nullopt;
  const bool same =
      provablyEqual(Dims(shape.begin(), shape.begin() + axis), Dims(source.begin(), source.begin() + axis)) &&
      provablyEqual(Dims(shape.end() - behind, shape.end()), Dims(source.end() - behind, source.end()));
  return same ? toNumbers(Dims(shape.begin() + axis, shape.end() - behind)) : std::nullopt;
}

/// A Gather's constant indices can have any shape. A Slice of one element and a Squeeze are a Gather too.
Outcome reshapeIntoIndices(const Node& reshaping, Patch& patch) {
  const Value& picked = reshaping.input(0);
  if (picked.soleUser() == nullptr || !reshaping.output().shape()) return noMatch();
  const Node* gather = picked.producerIf(Op::Gather);
  const auto piece = picked.producerIf(Op::Slice) != nullptr ? Piece::of(picked) : std::nullopt;
  if (piece && piece->count == 1) {
    const auto sizes = sizesInPlaceOf(*reshaping.output().shape(), *piece->source->shape(), piece->axis);
    if (!sizes || product(toDims(*sizes)) != 1) return noMatch();
    return patch.replace(reshaping, addGather(patch, *piece->source, piece->axis, {piece->start}, *sizes));
  }
  if (gather == nullptr || !gather->input(0).shape() || !mayRewriteConstant(gather->input(1))) return noMatch();
  const Tensor& indices = *gather->constantInput(1);
  const auto sizes =
      sizesInPlaceOf(*reshaping.output().shape(), *gather->input(0).shape(), read<AxisParams>(*gather).axis);
  if (!sizes || product(toDims(*sizes)) != indices.size()) return noMatch();
  return patch.replace(reshaping,
                       patch.addLike(*gather, gather->inputsWith(1, patch.constant(indices.reshaped(*sizes)))));
}

/// The one index of an axis of size 1 picks everything.
Outcome gatherAsSqueeze(const Node& gather, Patch& patch) {
  const auto piece = pickedElement(gather);
  if (!piece || piece->axisSize() != 1) return noMatch();
  return patch.replace(gather, patch.add(Op::Squeeze, {piece->source}, AxesParams{{piece->axis}}));
}

}  // namespace
}  // namespace shapes

Pass mergeReshapesPass() {
  using enum Op;
  return {
      .name = "merge-reshapes",
      .description = "Merges Reshape, Flatten, Squeeze and Unsqueeze, also across elementwise operators and MatMuls.",
      .rules = {{"reshape-chain", shapes::reshapingOps(), shapes::mergeChain},
                {"reshapes-around-rows", shapes::reshapingOps(), shapes::mergeAroundRows},
                {"reshapes-around-binary", shapes::reshapingOps(), shapes::dropLeadingOnes},
                {"reshape-into-indices", shapes::reshapingOps(), shapes::reshapeIntoIndices},
                {"reshapes-before-binary", {Add, Sub, Mul, Div, Min, Max, And, Or}, shapes::sinkBelowBinary},
                {"reshapes-around-batches", {MatMul}, shapes::unflattenBatches},
                {"reshapes-before-stack", {Concat}, shapes::reshapeAfterStack},
                {"reshapes-after-split", {Split}, shapes::reshapeBeforeSplit},
                {"gather-as-squeeze", {Gather}, shapes::gatherAsSqueeze}}};
}

}  // namespace onnxfold
