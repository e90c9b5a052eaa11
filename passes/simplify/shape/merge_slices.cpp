// Slices, Splits and Concats that follow each other.
#include <algorithm>
#include <limits>
#include <utility>

#include "core/sym/analysis.h"
#include "passes/match/pieces.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace shapes {
namespace {

using namespace match;
using Axis = SliceParams::Axis;

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();
/// From here on a bound lies beyond any dynamic size.
constexpr int64_t kFar = std::numeric_limits<int32_t>::max();

Axis composeStatic(const Axis& inner, const Axis& outer, const Dim& size) {
  const SliceSpan first = inner.resolve(size), second = outer.resolve(first.count);
  const int64_t count = second.count.value();
  if (count == 0) return {inner.axis, 0, 0};
  const int64_t start = first.start.value() + second.start.value() * first.step;
  const int64_t step = count == 1 ? 1 : first.step * second.step;
  const int64_t end = start + (count - 1) * step + (step > 0 ? 1 : -1);
  return {inner.axis, start, end < 0 ? -kToTheEnd : end, step};
}

/// With a dynamic size, the starts must count from the front, and the ends from one side.
std::optional<Axis> composeDynamic(const Axis& inner, const Axis& outer) {
  const int64_t start = inner.start.value(), offset = outer.start.value();
  const int64_t first = inner.end.value(), second = outer.end.value();
  const bool near =
      start >= 0 && offset >= 0 && start < kFar / 2 && offset < kFar / 2 && first > -kFar / 2 && second > -kFar / 2;
  if (inner.step != 1 || outer.step < 0 || !near) return std::nullopt;
  Axis both{inner.axis, start + offset, first, outer.step};
  if (second >= kFar) return both;
  if (second >= 0 && first >= 0) {
    both.end = std::min(first, start + second);
  } else if (second < 0 && (first < 0 || first >= kFar)) {
    both.end = second + std::min<int64_t>(first, 0);
  } else {
    return std::nullopt;
  }
  return both;
}

Outcome mergeSliceChain(const Node& outer, Patch& patch) {
  const Node* inner = outer.input(0).producerIf(Op::Slice);
  if (inner == nullptr) return noMatch();
  auto both = tryRead<SliceParams>(*inner);
  const auto second = tryRead<SliceParams>(outer);
  if (!both || !second || !isPlainSlice(*both) || !isPlainSlice(*second)) return noMatch();
  for (const Axis& axis : second->axes) {
    const auto same =
        std::find_if(both->axes.begin(), both->axes.end(), [&](const Axis& a) { return a.axis == axis.axis; });
    if (same == both->axes.end()) {
      both->axes.push_back(axis);
      continue;
    }
    const auto size = inner->input(0).facts().dim(axis.axis);
    const auto composed = size && size->isConstant() ? composeStatic(*same, axis, *size) : composeDynamic(*same, axis);
    if (!composed) return miss(outer, "on a dynamic axis, its bounds and those of the Slice before it do not add up");
    *same = *composed;
  }
  return patch.replace(outer, *both, {&inner->input(0)});
}

bool joinsAlong(const Node* node, int64_t axis) {
  const auto params = node != nullptr && node->is(Op::Concat) ? tryRead<AxisParams>(*node) : std::nullopt;
  return params && params->axis == axis;
}

/// A Concat's inputs, with those of the Concats that exist only for it in their place, and without empty ones.
Operands flatInputs(const Node& concat, int64_t axis) {
  Operands flat, pending = concat.inputs();
  std::reverse(pending.begin(), pending.end());
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    const Node* inner = soleProducer(*value, Op::Concat);
    if (joinsAlong(inner, axis)) {
      for (size_t i = inner->inputCount(); i-- > 0;) pending.push_back(&inner->input(i));
    } else if (value->facts().dim(axis) != Dim(0)) {
      flat.push_back(value);
    }
  }
  return flat;
}

/// Whether the parts from `first` on start with all outputs of one Split along the axis, in order.
bool startsWithWholeSplit(const Operands& parts, size_t first, int64_t axis) {
  const Node* split = parts[first]->producerIf(Op::Split);
  if (split == nullptr || split->outputCount() > parts.size() - first) return false;
  for (size_t i = 0; i < split->outputCount(); ++i) {
    if (parts[first + i] != &split->output(i)) return false;
  }
  const auto params = tryRead<SplitParams>(*split);
  return params && params->axis == axis;
}

/// The longest run of adjacent pieces from `first` on that exist only for the Concat, as one; and their number.
std::pair<Piece, size_t> adjacentPieces(const Operands& parts, size_t first, int64_t axis) {
  Piece joined;
  size_t count = 0;
  for (; first + count < parts.size(); ++count) {
    const Value& part = *parts[first + count];
    const auto piece =
        part.soleUser() != nullptr && part.producerIf(Op::Split) == nullptr ? Piece::of(part) : std::nullopt;
    if (!piece || piece->axis != axis ||
        (count > 0 && (!piece->sharesAxisWith(joined) || piece->start != joined.end())))
      break;
    joined = count == 0 ? *piece : Piece{joined.source, axis, joined.start, joined.count + piece->count};
  }
  return {joined, count};
}

Outcome simplifyConcat(const Node& concat, Patch& patch) {
  const auto params = tryRead<AxisParams>(concat);
  // The outermost one takes in the whole tree at once, which keeps a long chain linear.
  if (!params || joinsAlong(concat.output().soleUser(), params->axis)) return noMatch();
  const Operands flat = flatInputs(concat, params->axis);
  Operands parts;
  for (size_t i = 0; i < flat.size();) {
    const auto [joined, count] = adjacentPieces(flat, i, params->axis);
    if (startsWithWholeSplit(flat, i, params->axis)) {
      parts.push_back(&flat[i]->producer()->input(0));
      i += flat[i]->producer()->outputCount();
    } else {
      parts.push_back(count > 1 ? &joined.cut(patch) : flat[i]);
      i += std::max<size_t>(count, 1);
    }
  }
  if (parts == concat.inputs()) return noMatch();
  if (parts.size() > 1) return patch.replace(concat, *params, parts);
  return parts.empty() ? noMatch() : patch.replace(concat, *parts[0]);
}

/// The same elements as a piece of one input of the Concat that they are cut from.
std::optional<Piece> withinOneInput(const std::optional<Piece>& piece) {
  const Node* concat = piece ? piece->source->producer() : nullptr;
  if (!piece || !joinsAlong(concat, piece->axis) || concat->inputCount() > kMaxParts) return std::nullopt;
  int64_t start = piece->start;
  for (const Value* input : concat->inputs()) {
    const auto size = input->facts().dim(piece->axis);
    if (!size || !size->isConstant() || start < 0) return std::nullopt;
    if (start + piece->count <= size->value()) return Piece{input, piece->axis, start, piece->count};
    start -= size->value();
  }
  return std::nullopt;
}

Outcome cutBeforeConcat(const Node& node, Patch& patch) {
  if (node.input(0).producerIf(Op::Concat) == nullptr) return noMatch();
  if (const auto element = withinOneInput(pickedElement(node))) {
    return patch.replace(node, addGather(patch, *element->source, element->axis, {element->start}, {}));
  }
  bool found = false;
  for (size_t i = 0; i < node.outputCount(); ++i) {
    const auto piece = node.usesOutput(i) ? withinOneInput(Piece::of(node.output(i))) : std::nullopt;
    if (!piece || (node.is(Op::Split) && piece->count != piece->axisSize())) continue;
    patch.rewire(node.output(i), piece->cut(patch));
    found = true;
  }
  return found ? patch.done() : noMatch();
}

Outcome splitAsSlice(const Node& split, Patch& patch) {
  const Value* used = nullptr;
  for (size_t i = 0; i < split.outputCount(); ++i) {
    if (split.usesOutput(i) && std::exchange(used, &split.output(i)) != nullptr) return noMatch();
  }
  const auto piece = used != nullptr ? Piece::of(*used) : std::nullopt;
  if (!piece) return noMatch();
  patch.rewire(*used, piece->cut(patch));
  return patch.done();
}

Outcome mergeSplits(const Node& inner, Patch& patch) {
  const Value& part = inner.input(0);
  const Node* outer = soleProducer(part, Op::Split);
  if (outer == nullptr || outer->outputCount() + inner.outputCount() > kMaxParts) return noMatch();
  auto both = tryRead<SplitParams>(*outer);
  const auto own = tryRead<SplitParams>(inner);
  if (!both || !own || both->axis != own->axis) return noMatch();
  const size_t place = part.outputIndex();
  both->sizes.insert(both->sizes.erase(both->sizes.begin() + place), own->sizes.begin(), own->sizes.end());
  if (!toNumbers(both->sizes)) return noMatch();
  const Node& merged = patch.addNode(Op::Split, {&outer->input(0)}, *both);
  for (size_t i = 0; i < inner.outputCount(); ++i) patch.rewire(inner.output(i), merged.output(place + i));
  for (size_t i = 0; i < outer->outputCount(); ++i) {
    if (i != place) patch.rewire(outer->output(i), merged.output(i < place ? i : i + inner.outputCount() - 1));
  }
  return patch.done();
}

/// The constant's share for a piece of the tensor that it broadcasts to. Null if it is no constant of its own.
const Value* shareOf(Patch& patch, const Value& operand, int64_t axisFromEnd, const Piece& piece) {
  if (!mayRewriteConstant(operand)) return nullptr;
  if (operand.facts().dim(axisFromEnd).value_or(1) == 1) return &operand;
  return &Piece{&operand, *operand.rank() + axisFromEnd, piece.start, piece.count}.cut(patch);
}

/// A layer that computes only the piece of its output. Null if the piece is not one of its columns or channels.
const Value* narrowedLayer(Patch& patch, const Node& layer, const Piece& piece) {
  const bool isConv = layer.is(Op::Conv);
  if (piece.axis != (isConv ? 1 : *piece.source->rank() - 1)) return nullptr;
  if (isConv ? read<ConvParams>(layer).group != 1 : layer.input(1).rank() < 2) return nullptr;
  Operands inputs = layer.inputs();
  for (size_t i = 1; i < inputs.size() && inputs[i] != nullptr; ++i) {
    inputs[i] = shareOf(patch, *inputs[i], isConv ? -inputs[i]->rank().value_or(0) : -1, piece);
    if (inputs[i] == nullptr) return nullptr;
  }
  return &patch.addLike(layer, inputs).output();
}

/// The piece of a value that a layer and a few elementwise steps with constants make only for it.
const Value* narrowed(Patch& patch, const Value& value, const Piece& piece, int steps) {
  const Node* node = value.soleUser() != nullptr ? value.producer() : nullptr;
  if (node == nullptr || !sameShape(value.facts(), piece.source->facts())) return nullptr;
  if (node->is(Op::MatMul) || node->is(Op::Conv)) return narrowedLayer(patch, *node, piece);
  if (steps == 0 || !hasTrait(*node, kElementwise)) return nullptr;
  Operands inputs = node->inputs();
  for (const Value*& input : inputs) {
    if (input == nullptr) continue;
    input = input->constant() != nullptr ? shareOf(patch, *input, piece.axis - *value.rank(), piece)
                                         : narrowed(patch, *input, piece, steps - 1);
    if (input == nullptr) return nullptr;
  }
  return &patch.addLike(*node, inputs).output();
}

/// Columns of a product, or channels of a convolution, that nobody reads need no weights.
Outcome sliceIntoWeight(const Node& slice, Patch& patch) {
  constexpr int kMaxSteps = 3;
  const auto piece = slice.input(0).soleUser() != nullptr ? Piece::of(slice.output()) : std::nullopt;
  const Value* result = piece && piece->count > 0 ? narrowed(patch, *piece->source, *piece, kMaxSteps) : nullptr;
  return result != nullptr ? patch.replace(slice, *result) : noMatch();
}

}  // namespace
}  // namespace shapes

Pass mergeSlicesPass() {
  return {.name = "merge-slices",
          .description = "Merges Slices, Splits and Concats in a row, and cancels those that undo each other.",
          .rules = {{"slice-chain", {Op::Slice}, shapes::mergeSliceChain},
                    {"concat-chain", {Op::Concat}, shapes::simplifyConcat},
                    {"cut-before-concat", {Op::Slice, Op::Gather, Op::Split}, shapes::cutBeforeConcat},
                    {"split-as-slice", {Op::Split}, shapes::splitAsSlice},
                    {"split-chain", {Op::Split}, shapes::mergeSplits},
                    {"slice-into-weight", {Op::Slice}, shapes::sliceIntoWeight}}};
}

}  // namespace onnxfold
