// Rolls, repeats and shuffles along one axis are a Gather with constant indices.
#include <algorithm>
#include <utility>

#include "core/sym/analysis.h"
#include "passes/match/pieces.h"
#include "passes/match/quantization.h"
#include "passes/match/rearrangement.h"
#include "passes/match/reshaping.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace shapes {
namespace {

using namespace match;

constexpr int64_t kMaxIndices = 256;

/// A Gather copies one block per index, which is as fast as a Slice only where the blocks are long.
bool hasLongBlocks(const Value& data, int64_t axis) {
  constexpr int64_t kShortestBlock = 16;
  int64_t block = 1;
  for (int64_t i = axis + 1; i < *data.rank() && block < kShortestBlock; ++i) {
    block *= std::min((*data.shape())[i].constant().value_or(1), kShortestBlock);
  }
  return block >= kShortestBlock;
}

/// Also true where the search gives up.
bool mayReachConv(const Value& value) {
  constexpr size_t kMaxValues = 64;
  Operands values = {&value};
  for (size_t next = 0; next < values.size(); ++next) {
    for (const Use& use : values[next]->uses()) {
      const Node* user = use.node;
      if (user == nullptr) continue;
      if (user->is(Op::Conv) || values.size() > kMaxValues) return true;
      const bool keepsChannels = hasTrait(*user, kElementwise) || hasTrait(*user, kMovesData) || user->is(Op::Pad) ||
                                 user->is(Op::Concat) || user->is(Op::BatchNormalization) || isQuantize(user) ||
                                 isDequantize(user);
      for (size_t i = 0; keepsChannels && i < user->outputCount(); ++i) {
        if (std::ranges::count(values, &user->output(i)) == 0) values.push_back(&user->output(i));
      }
    }
  }
  return false;
}

/// OpenVINO folds a Gather that reorders channels into the next Conv's weights, and does it the wrong way round.
Outcome reorderByGather(const Node& root, Patch& patch, const Value& data, int64_t axis, const Ints& indices) {
  if (!hasLongBlocks(data, axis)) return miss(root, "a Gather along this axis would be slower");
  const bool keepsSize = (*data.shape())[axis] == std::ssize(indices);
  if (keepsSize && patch.target().has(Fault::GatherBeforeConv) && mayReachConv(root.output()))
    return miss(root, "OpenVINO gives wrong results for a Gather that reorders what a Conv reads");
  return patch.replace(root, addGather(patch, data, axis, indices, {std::ssize(indices)}));
}

/// Whether each use of the node that cut a piece is by this Concat.
bool existsOnlyFor(const Node& cutter, const Node& concat) {
  for (size_t i = 0; i < cutter.outputCount(); ++i) {
    if (cutter.usesOutput(i) && fewUsers(cutter.output(i)) != std::vector{&concat}) return false;
  }
  return true;
}

Outcome piecesIntoGather(const Node& concat, Patch& patch) {
  const auto first = concat.inputCount() <= kMaxParts ? Piece::of(concat.input(0)) : std::nullopt;
  if (!first || first->axis != read<AxisParams>(concat).axis) return noMatch();
  Ints indices;
  for (const Value* input : concat.inputs()) {
    const auto piece = Piece::of(*input);
    if (!piece || !piece->sharesAxisWith(*first) || !existsOnlyFor(*input->producer(), concat)) return noMatch();
    if (piece->count > kMaxIndices - std::ssize(indices)) return noMatch();
    for (int64_t i = piece->start; i < piece->end(); ++i) indices.push_back(i);
  }
  return reorderByGather(concat, patch, *first->source, first->axis, indices);
}

/// The only axis at which two shapes of one rank differ.
std::optional<int64_t> onlyDifference(const Value& a, const Value& b) {
  std::optional<int64_t> found;
  for (int64_t axis = 0; a.shape() && a.rank() == b.rank() && axis < *a.rank(); ++axis) {
    if (!provablyEqual((*a.shape())[axis], (*b.shape())[axis]) && std::exchange(found, axis)) return std::nullopt;
  }
  return found;
}

/// Unsqueeze, Expand and Reshape repeat each entry of an axis, as grouped-query attention does with its heads.
Outcome repeatIntoGather(const Node& reshape, Patch& patch) {
  const Node* expand = soleProducer(reshape.input(0), Op::Expand);
  const Node* unsqueeze = expand != nullptr ? soleProducer(expand->input(0), Op::Unsqueeze) : nullptr;
  if (unsqueeze == nullptr) return noMatch();
  const Value& data = unsqueeze->input(0);
  const auto axis = onlyDifference(data, reshape.output()),
             added = onlyDifference(unsqueeze->output(), expand->output());
  const auto axes = tryRead<AxesParams>(*unsqueeze);
  if (!axis || added != *axis + 1 || !axes || axes->axes.size() != 1) return noMatch();
  const auto size = (*data.shape())[*axis].constant(), repeats = (*expand->output().shape())[*added].constant();
  if (!size || !repeats || *size > kMaxIndices || *repeats > kMaxIndices || *size * *repeats > kMaxIndices)
    return noMatch();
  const Dims& unsqueezed = *unsqueeze->output().shape();
  if (unsqueezed[*axis] != *size || unsqueezed[*added] != 1 || (*reshape.output().shape())[*axis] != *size * *repeats)
    return noMatch();
  if (!provablyEqual(Dims(unsqueezed.begin(), unsqueezed.begin() + *axis),
                     Dims(data.shape()->begin(), data.shape()->begin() + *axis)))
    return noMatch();
  if (!hasLongBlocks(data, *axis)) return miss(reshape, "a Gather along this axis would be slower");
  Ints indices(*size * *repeats);
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i / *repeats;
  return patch.replace(reshape, addGather(patch, data, *axis, indices, {std::ssize(indices)}));
}

/// Reshape, Transpose and Reshape deal out the channels of several groups in turn, as ShuffleNet does.
Outcome shuffleIntoGather(const Node& reshape, Patch& patch) {
  constexpr int64_t kMaxChannels = 2048;
  const Node* transpose = soleProducer(reshape.input(0), Op::Transpose);
  const Node* cut = transpose != nullptr ? soleProducer(transpose->input(0), Op::Reshape) : nullptr;
  if (cut == nullptr || cut->input(0).rank() < 3 || !isMove(*cut) || !isMove(*transpose)) return noMatch();
  const Value& data = cut->input(0);
  const Dims& shape = *data.shape();
  const int64_t channels = shape[1].constant().value_or(0);
  if (reshape.output().shape() != shape || channels > kMaxChannels) return noMatch();
  const std::optional<Rearrangement> found = Rearrangement::of(std::vector{cut, transpose});
  const Dim pixels = product(Dims(shape.begin() + 2, shape.end()));
  for (int64_t groups = 2; groups < channels; ++groups) {
    if (channels % groups != 0) continue;
    Rearrangement wanted(shape);
    if (!wanted.transpose({shape[0], groups, channels / groups, pixels}, {0, 2, 1, 3}) || found != wanted) continue;
    Ints indices(channels);
    for (int64_t i = 0; i < channels; ++i) indices[i] = i % groups * (channels / groups) + i / groups;
    return reorderByGather(reshape, patch, data, 1, indices);
  }
  return noMatch();
}

}  // namespace
}  // namespace shapes

Pass formGathersPass() {
  return {.name = "form-gathers",
          .description = "Makes one Gather of the nodes that roll, repeat or shuffle the entries of an outer axis.",
          .phase = Phase::Target,
          .needs = Form::Gathers,
          .isChoice = true,
          .rules = {{"pieces-into-gather", {Op::Concat}, shapes::piecesIntoGather},
                    {"repeat-into-gather", {Op::Reshape}, shapes::repeatIntoGather},
                    {"shuffle-into-gather", {Op::Reshape}, shapes::shuffleIntoGather}}};
}

}  // namespace onnxfold
