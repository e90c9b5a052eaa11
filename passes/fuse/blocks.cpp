#include "passes/fuse/fuse.h"
#include "passes/match/rearrangement.h"

namespace onnxfold::fuse {
namespace {

/// The number by which `large` exceeds `small` in both spatial axes, while it has that many fewer channels.
std::optional<int64_t> blockSize(const Dims& large, const Dims& small) {
  const std::optional<Dim> block = exactDiv(large[2], small[2]);
  if (!block || !block->isConstant() || block->value() < 2) return std::nullopt;
  const Dims expected = {large[0], large[1] * *block * *block, small[2], small[3]};
  return small == expected && large[3] == small[3] * *block ? block->constant() : std::nullopt;
}

Outcome fuseChain(std::span<const Node* const> chain, Patch& patch) {
  const Value &source = chain.front()->input(0), &result = chain.back()->output();
  if (source.rank() != 4 || result.rank() != 4 || !isFloatOrHalf(source.type())) return noMatch();
  const Dims &before = *source.shape(), &after = *result.shape();
  if (const std::optional<int64_t> block = blockSize(before, after)) {
    Rearrangement wanted(before);
    if (wanted.spaceToDepth(before, *block) && Rearrangement::of(chain) == wanted) {
      return patch.replace(*chain.back(), patch.add(Op::SpaceToDepth, {&source}, BlockParams{*block}));
    }
  }
  const std::optional<int64_t> block = blockSize(after, before);
  for (const bool channelsFirst : {false, true}) {
    Rearrangement wanted(before);
    if (!block || !wanted.depthToSpace(before, *block, channelsFirst) || Rearrangement::of(chain) != wanted) continue;
    return patch.replace(*chain.back(), patch.add(Op::DepthToSpace, {&source}, BlockParams{*block, channelsFirst}));
  }
  return noMatch();
}

Outcome fuseBlocks(const Node& root, Patch& patch) {
  const std::vector<const Node*> chain = movesEndingAt(root.output());
  for (size_t first = 0; first + 1 < chain.size(); ++first) {
    Outcome outcome = fuseChain(std::span(chain).subspan(first), patch);
    if (outcome.kind != Outcome::Kind::NoMatch) return outcome;
  }
  return noMatch();
}

}  // namespace

Pass fuseBlocksPass() {
  return {.name = "fuse-blocks",
          .description = "Finds SpaceToDepth and DepthToSpace in chains of Reshapes and Transposes.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .rules = {{"blocks", {Op::Reshape, Op::Transpose}, fuseBlocks}}};
}

}  // namespace onnxfold::fuse
