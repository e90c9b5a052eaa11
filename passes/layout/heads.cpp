#include <algorithm>

#include "passes/layout/layout.h"
#include "passes/match/permutation.h"

namespace onnxfold {
namespace layout {
namespace {

using namespace match;

/// A part of a Split that is cut into heads, [batch, length, heads, size], and then transposed.
struct Heads {
  const Node* transpose = nullptr;
  int64_t count = 0, size = 0;
};

std::optional<Heads> headsOf(const Value& part) {
  const Node* reshape = part.soleUserIf(Op::Reshape);
  const Node* transpose = reshape != nullptr ? reshape->output().soleUserIf(Op::Transpose) : nullptr;
  if (transpose == nullptr || part.rank() != 3 || reshape->output().rank() != 4) return std::nullopt;
  const Dims &before = *part.shape(), &after = *reshape->output().shape();
  if (before[0] != after[0] || before[1] != after[1] || !after[2].isConstant() || !after[3].isConstant()) return {};
  if (before[2] != after[2] * after[3] || before[2] == 0) return std::nullopt;
  return Heads{transpose, after[2].value(), after[3].value()};
}

/// Queries, keys and values that come from one projection are cut into heads at once, and split afterwards.
Outcome splitAfterHeads(const Node& split, Patch& patch) {
  const Ints headsFirst = {0, 2, 1, 3};
  const std::optional<SplitParams> params = tryRead<SplitParams>(split);
  if (!params || params->axis != 2 || split.outputCount() < 2 || !opsetHas(patch, Op::Reshape, Feature::ComputedParams))
    return noMatch();
  std::vector<Heads> parts;
  SplitParams byHeads{1};
  int64_t total = 0;
  for (size_t i = 0; i < split.outputCount(); ++i) {
    const std::optional<Heads> heads = headsOf(split.output(i));
    if (!heads || (i > 0 && heads->size != parts[0].size)) return noMatch();
    const Ints perm = *permOf(heads->transpose);
    if (perm != headsFirst && perm != Ints{0, 2, 3, 1}) return noMatch();
    parts.push_back(*heads);
    byHeads.sizes.emplace_back(heads->count);
    total += heads->count;
  }
  const auto isPlain = [&](const Heads& heads) { return permOf(heads.transpose) == headsFirst; };
  if (std::none_of(parts.begin(), parts.end(), isPlain)) return noMatch();
  const Value& all = addTranspose(patch, addReshape(patch, split.input(0), {0, 0, total, parts[0].size}), headsFirst);
  const Node& pieces = patch.addNode(Op::Split, {&all}, byHeads);
  for (size_t i = 0; i < parts.size(); ++i) {
    const Value& piece = pieces.output(i);
    patch.rewire(parts[i].transpose->output(), isPlain(parts[i]) ? piece : addTranspose(patch, piece, matrixPerm(4)));
  }
  return patch.done();
}

}  // namespace
}  // namespace layout

Pass mergeHeadsPass() {
  return {.name = "merge-heads",
          .description = "Cuts a joint projection into attention heads with one Reshape and one Transpose.",
          .phase = Phase::Target,
          .rules = {{"split-after-heads", {Op::Split}, layout::splitAfterHeads}}};
}

}  // namespace onnxfold
