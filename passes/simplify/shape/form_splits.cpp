#include <algorithm>
#include <map>

#include "passes/match/pieces.h"
#include "passes/match/quantization.h"
#include "passes/match/reshaping.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace shapes {
namespace {

using namespace match;

struct Cut {
  Piece piece;
  const Node* node;
};

/// From cuts that are sorted by their start, as many as do not overlap.
std::vector<Cut> disjoint(const std::vector<Cut>& cuts) {
  std::vector<Cut> kept;
  for (const Cut& cut : cuts) {
    if (!cut.node->isRemoved() && (kept.empty() || cut.piece.start >= kept.back().piece.end())) kept.push_back(cut);
  }
  return kept;
}

Outcome cutsIntoSplit(const std::vector<Cut>& all, Patch& patch) {
  const std::vector<Cut> cuts = disjoint(all);
  const Piece& first = cuts[0].piece;
  SplitParams params{first.axis};
  std::vector<size_t> outputs;
  int64_t end = 0, covered = 0;
  for (const Cut& cut : cuts) {
    if (cut.piece.start > end) params.sizes.emplace_back(cut.piece.start - end);
    outputs.push_back(params.sizes.size());
    params.sizes.emplace_back(cut.piece.count);
    end = cut.piece.end();
    covered += cut.piece.count;
  }
  if (cuts.size() < 2) return miss(*all[0].node, "it overlaps the other Slices of its input, so they are no Split");
  // A Split copies the gaps too.
  if (first.axisSize() - covered > covered)
    return miss(*cuts[0].node, "a Split would copy more than twice as much as the Slices do");
  if (end < first.axisSize()) params.sizes.emplace_back(first.axisSize() - end);
  const Node& split = patch.addNode(Op::Split, {first.source}, params);
  for (size_t i = 0; i < cuts.size(); ++i) patch.rewire(cuts[i].node->output(), split.output(outputs[i]));
  return patch.done();
}

/// Runtimes split fewer types than they slice.
bool splitsEverywhere(ElementType type) {
  using enum ElementType;
  return type == Float || type == Float16 || type == Double || type == Int64 || type == Int32 || type == Int8 ||
         type == UInt8 || type == Bool;
}

void formSplits(const Graph& graph, Rewriter& rewriter) {
  // Ids only order the groups as their sources were made, which is the same in every run.
  std::map<std::pair<uint64_t, int64_t>, std::vector<Cut>> groups;
  for (const Node* node : graph.nodes()) {
    if ((!node->is(Op::Slice) && !node->is(Op::Gather)) || node->input(0).uses().size() < 2 || readsDequantized(*node))
      continue;
    rewriter.attempt("slices-into-split", *node, [&](Patch&) {
      const auto piece = splitsEverywhere(node->output().type()) ? Piece::of(node->output()) : std::nullopt;
      if (piece && piece->count > 0) groups[{piece->source->id(), piece->axis}].push_back({*piece, node});
      return noMatch();
    });
  }
  for (auto& [key, cuts] : groups) {
    if (cuts.size() < 2 || cuts[0].node->isRemoved()) continue;
    std::stable_sort(cuts.begin(), cuts.end(),
                     [](const Cut& a, const Cut& b) { return a.piece.start < b.piece.start; });
    // An earlier Split may have replaced the source.
    for (Cut& cut : cuts) cut.piece.source = &cut.node->input(0);
    rewriter.attempt("slices-into-split", *cuts[0].node,
                     [&cuts = cuts](Patch& patch) { return cutsIntoSplit(cuts, patch); });
  }
}

/// A tensor that is taken apart along one axis, which each part drops.
struct Unbinding {
  int64_t axis = 0;
  /// By index. Null where nothing reads that part.
  Operands parts;
};

const Value* squeezedAt(const Value& part, int64_t axis) {
  const Node* reshaping = part.soleUser();
  if (!isReshaping(reshaping) || &reshaping->input(0) != &part || !part.shape()) return nullptr;
  Dims squeezed = *part.shape();
  squeezed.erase(squeezed.begin() + axis);
  return (*part.shape())[axis] == 1 && reshaping->output().shape() == squeezed ? &reshaping->output() : nullptr;
}

std::optional<Unbinding> unbindingBySplit(const Node& split) {
  const auto params = split.outputCount() <= kMaxParts ? tryRead<SplitParams>(split) : std::nullopt;
  if (!params) return std::nullopt;
  Unbinding unbinding{params->axis};
  for (size_t i = 0; i < split.outputCount(); ++i) {
    unbinding.parts.push_back(squeezedAt(split.output(i), params->axis));
    if (params->sizes[i] != 1 || (unbinding.parts.back() == nullptr && split.usesOutput(i))) return std::nullopt;
  }
  return unbinding;
}

std::optional<Unbinding> unbindingByGathers(const Value& value) {
  const std::vector<const Node*> users = fewUsers(value);
  if (users.size() < 2) return std::nullopt;
  Unbinding unbinding{0, Operands(users.size())};
  for (const Node* user : users) {
    const auto piece = pickedElement(*user);
    if (!piece || piece->axisSize() != std::ssize(users) || unbinding.parts[piece->start] != nullptr)
      return std::nullopt;
    if (user != users[0] && piece->axis != unbinding.axis) return std::nullopt;
    unbinding.axis = piece->axis;
    unbinding.parts[piece->start] = &user->output();
  }
  return unbinding;
}

Outcome squeezedSplitIntoGathers(const Node& split, Patch& patch) {
  const auto unbinding = unbindingBySplit(split);
  if (!unbinding) return noMatch();
  for (int64_t i = 0; i < std::ssize(unbinding->parts); ++i) {
    if (const Value* part = unbinding->parts[i])
      patch.rewire(*part, addGather(patch, split.input(0), unbinding->axis, {i}, {}));
  }
  return patch.done();
}

/// The shape with `axis` folded into the next one, which must be a number.
std::optional<Dims> foldedIntoNext(Dims shape, int64_t axis) {
  if (axis + 1 >= std::ssize(shape) || !shape[axis + 1].isConstant()) return std::nullopt;
  shape[axis + 1] = shape[axis + 1] * shape[axis];
  shape.erase(shape.begin() + axis);
  return shape;
}

/// Where a Reshape makes an axis only for Gathers to take it apart, the next axis is split instead. Attention layers
/// get their queries, keys and values so, with a Transpose in between.
Outcome gathersIntoSplit(const Node& reshape, Patch& patch) {
  const Node* transpose = reshape.output().soleUserIf(Op::Transpose);
  const auto unbinding = unbindingByGathers(transpose != nullptr ? transpose->output() : reshape.output());
  if (!unbinding || !reshape.output().shape() || !splitsEverywhere(reshape.output().type())) return noMatch();
  Ints perm = transpose != nullptr ? read<TransposeParams>(*transpose).perm : Ints{};
  const int64_t axis = perm.empty() ? unbinding->axis : perm[unbinding->axis];
  const auto shape = foldedIntoNext(*reshape.output().shape(), axis);
  const Value* value = shape ? reshapeTo(patch, reshape.input(0), *shape, nonZeroSize(reshape)) : nullptr;
  if (value == nullptr) return noMatch();
  SplitParams params{axis, Dims(unbinding->parts.size(), (*reshape.output().shape())[axis + 1])};
  if (transpose != nullptr) {
    std::erase(perm, axis);
    for (int64_t& source : perm) source -= source > axis ? 1 : 0;
    params.axis = std::find(perm.begin(), perm.end(), axis) - perm.begin();
    value = &patch.add(Op::Transpose, {value}, TransposeParams{perm});
  }
  const Node& split = patch.addNode(Op::Split, {value}, params);
  for (size_t i = 0; i < unbinding->parts.size(); ++i) patch.rewire(*unbinding->parts[i], split.output(i));
  return patch.done();
}

}  // namespace
}  // namespace shapes

Pass formSplitsPass() {
  return {.name = "form-splits",
          .description = "Makes one Split of the Slices or Gathers that take a tensor apart.",
          .rules = {{"squeezed-split-into-gathers", {Op::Split}, shapes::squeezedSplitIntoGathers},
                    {"gathers-into-split", {Op::Reshape}, shapes::gathersIntoSplit}},
          .graphRule = shapes::formSplits};
}

}  // namespace onnxfold
