// Sequences and optionals whose contents are known where they are read.
#include <algorithm>

#include "core/base/checked.h"
#include "core/ops/control_params.h"
#include "passes/match/pieces.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace algebra {
namespace {

using namespace match;

/// Each reader walks the edits that made its sequence, so this bounds the work per reader.
constexpr size_t kMaxItems = 1024;

/// Counted from the front. Nothing unless it is known and lies below `limit`.
std::optional<int64_t> placeIn(const Value& position, int64_t length, int64_t limit) {
  const auto numbers = position.facts().ints();
  if (!numbers || numbers->size() != 1) return std::nullopt;
  const int64_t place = numbers->front() < 0 ? numbers->front() + length : numbers->front();
  return place >= 0 && place < limit ? std::optional(place) : std::nullopt;
}

std::optional<Operands> itemsOf(const Value& sequence) {
  std::vector<const Node*> edits;
  const Node* node = sequence.producer();
  for (; node != nullptr && (node->is(Op::SequenceInsert) || node->is(Op::SequenceErase));
       node = node->input(0).producer()) {
    if (edits.size() == kMaxItems) return std::nullopt;
    edits.push_back(node);
  }
  if (node == nullptr || (!node->is(Op::SequenceConstruct) && !node->is(Op::SequenceEmpty)) ||
      node->inputCount() > kMaxItems)
    return std::nullopt;
  Operands items = node->inputs();
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) {
    const bool inserts = (*edit)->is(Op::SequenceInsert);
    const int64_t limit = std::ssize(items) + (inserts ? 1 : 0);
    const Value* position = (*edit)->inputIf(inserts ? 2 : 1);
    const auto place = position != nullptr ? placeIn(*position, std::ssize(items), limit) : limit - 1;
    if (place.value_or(-1) < 0) return std::nullopt;
    if (inserts) items.insert(items.begin() + *place, &(*edit)->input(1));
    if (!inserts) items.erase(items.begin() + *place);
  }
  return items;
}

const Value& join(Patch& patch, Operands items, const Node& reader) {
  const auto params = read<SequenceParams>(reader);
  for (const Value*& item : items) {
    if (params.newAxis) item = &patch.add(Op::Unsqueeze, {item}, AxesParams{{params.axis}});
  }
  return patch.add(Op::Concat, items, AxisParams{params.axis});
}

/// What a SequenceAt, SequenceLength or ConcatFromSequence gives for these items. Null if that is not known.
const Value* readItems(Patch& patch, const Operands& items, const Node& reader) {
  if (reader.is(Op::SequenceLength)) return &patch.scalar(ElementType::Int64, static_cast<double>(items.size()));
  if (reader.is(Op::ConcatFromSequence)) return items.empty() ? nullptr : &join(patch, items, reader);
  const auto place =
      reader.is(Op::SequenceAt) ? placeIn(reader.input(1), std::ssize(items), std::ssize(items)) : std::nullopt;
  return place ? items[*place] : nullptr;
}

Outcome readKnownItems(const Node& reader, Patch& patch) {
  const auto items = itemsOf(reader.input(0));
  const Value* result = items ? readItems(patch, *items, reader) : nullptr;
  return result != nullptr ? patch.replace(reader, *result) : noMatch();
}

std::optional<Ints> splitSizes(const Node& split, int64_t axis) {
  auto given = split.hasInput(1) ? split.input(1).facts().ints() : Ints{1};
  if (!given || (split.hasInput(1) && split.input(1).rank() != 0)) return given;
  const auto total = split.input(0).facts().dim(axis)->constant();
  const int64_t chunk = given->front();
  if (!total || chunk < 1 || ceilDiv(*total, chunk) > kMaxItems) return std::nullopt;
  Ints sizes(*total / chunk, chunk);
  if (*total % chunk != 0) sizes.push_back(*total % chunk);
  return sizes;
}

std::optional<Operands> splitItems(const Node& split, Patch& patch) {
  const Value& data = split.input(0);
  const auto params = read<SequenceParams>(split);
  const int64_t axis = normalizeAxis(params.axis, *data.rank());
  const auto sizes = splitSizes(split, axis);
  if (!sizes || sizes->empty()) return std::nullopt;
  const Node& parts = patch.addNode(Op::Split, {&data}, SplitParams{axis, toDims(*sizes)});
  const bool dropsAxis = !split.hasInput(1) && !params.keepDims;
  Operands items;
  for (int64_t i = 0; i < std::ssize(*sizes); ++i)
    items.push_back(dropsAxis ? &shapes::addGather(patch, data, axis, {i}, {}) : &parts.output(i));
  return items;
}

Outcome splitWithoutSequence(const Node& split, Patch& patch) {
  const auto uses = split.output().uses();
  if (!split.input(0).shape() || uses.empty() || uses.size() > kMaxItems) return noMatch();
  // ONNX Runtime drops the axis for a split of 1 too, where the spec says to ignore keepdims.
  if (split.hasInput(1) && !read<SequenceParams>(split).keepDims) return noMatch();
  const auto items = splitItems(split, patch);
  if (!items) return miss(split, "the number of its parts is not known");
  for (const Use& use : uses) {
    const bool local = use.node != nullptr && use.node->graph() == split.graph();
    const Value* result = local ? readItems(patch, *items, *use.node) : nullptr;
    if (result == nullptr) return miss(split, "its sequence is needed as a whole");
    patch.rewire(use.node->output(), *result);
  }
  return patch.done();
}

Outcome readKnownOptional(const Node& reader, Patch& patch) {
  const Node* optional = reader.hasInput(0) ? reader.input(0).producerIf(Op::Optional) : nullptr;
  if (optional == nullptr) return noMatch();
  if (reader.is(Op::OptionalHasElement))
    return patch.replace(reader, patch.scalar(ElementType::Bool, optional->hasInput(0) ? 1 : 0));
  return optional->hasInput(0) ? patch.replace(reader, optional->input(0)) : noMatch();
}

}  // namespace
}  // namespace algebra

Pass removeSequencesPass() {
  return {
      .name = "remove-sequences",
      .description = "Replaces sequences and optionals of known contents by Split, Concat or nothing.",
      .rules = {{"known-items", {Op::SequenceAt, Op::SequenceLength, Op::ConcatFromSequence}, algebra::readKnownItems},
                {"split-without-sequence", {Op::SplitToSequence}, algebra::splitWithoutSequence},
                {"known-optional", {Op::OptionalGetElement, Op::OptionalHasElement}, algebra::readKnownOptional}}};
}

}  // namespace onnxfold
