#include "passes/match/rearrangement.h"

#include <algorithm>

#include "passes/match/permutation.h"

namespace onnxfold::match {
namespace {

constexpr size_t kLongestChain = 6;

}  // namespace

Rearrangement::Rearrangement(const Dims& shape) { append({product(shape), 1}); }

void Rearrangement::append(const Loop& loop) {
  if (loop.count == 1) return;
  if (!loops_.empty() && loops_.back().stride == loop.count * loop.stride) {
    loops_.back() = {loops_.back().count * loop.count, loop.stride};
  } else {
    loops_.push_back(loop);
  }
}

bool Rearrangement::transpose(const Dims& shape, const Ints& perm) {
  if (shape.size() != perm.size()) return false;
  // Each axis takes loops from the inside out, and splits one that is longer than it needs.
  std::vector<std::vector<Loop>> axes(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (Dim missing = shape[axis]; missing != 1;) {
      if (loops_.empty() || missing == 0) return false;
      Loop& loop = loops_.back();
      if (const std::optional<Dim> rest = exactDiv(missing, loop.count)) {
        axes[axis].push_back(loop);
        loops_.pop_back();
        missing = *rest;
      } else if (const std::optional<Dim> outer = exactDiv(loop.count, missing)) {
        axes[axis].push_back({missing, loop.stride});
        loop = {*outer, loop.stride * missing};
        missing = 1;
      } else {
        return false;
      }
    }
  }
  if (!loops_.empty()) return false;
  for (const int64_t axis : perm) {
    std::for_each(axes[axis].rbegin(), axes[axis].rend(), [&](const Loop& loop) { append(loop); });
  }
  return true;
}

bool Rearrangement::spaceToDepth(const Dims& shape, int64_t block, bool channelsFirst) {
  if (shape.size() != 4) return false;
  const std::optional<Dim> rows = exactDiv(shape[2], block), columns = exactDiv(shape[3], block);
  const Ints perm = channelsFirst ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4};
  return rows && columns && transpose({shape[0], shape[1], *rows, block, *columns, block}, perm);
}

bool Rearrangement::depthToSpace(const Dims& shape, int64_t block, bool channelsFirst) {
  const std::optional<Dim> channels = shape.size() == 4 ? exactDiv(shape[1], Dim(block) * block) : std::nullopt;
  if (!channels) return false;
  return channelsFirst ? transpose({shape[0], *channels, block, block, shape[2], shape[3]}, {0, 1, 4, 2, 5, 3})
                       : transpose({shape[0], block, block, *channels, shape[2], shape[3]}, {0, 3, 4, 1, 5, 2});
}

std::optional<Rearrangement> Rearrangement::of(std::span<const Node* const> chain) {
  Rearrangement result(*chain.front()->input(0).shape());
  for (const Node* node : chain) {
    const Dims& shape = *node->input(0).shape();
    bool fits = true;
    if (node->is(Op::Transpose)) {
      fits = result.transpose(shape, read<TransposeParams>(*node).perm);
    } else if (node->is(Op::SpaceToDepth)) {
      const auto params = read<BlockParams>(*node);
      fits = result.spaceToDepth(shape, params.blockSize, params.channelsFirst);
    } else if (node->is(Op::DepthToSpace)) {
      const auto params = read<BlockParams>(*node);
      fits = result.depthToSpace(shape, params.blockSize, params.channelsFirst);
    }
    if (!fits) return std::nullopt;
  }
  return result;
}

bool isMove(const Node& node) {
  const bool moves =
      node.is(Op::Transpose) || node.is(Op::SpaceToDepth) || node.is(Op::DepthToSpace) || hasTrait(node, kReshaping);
  return moves && node.outputCount() == 1 && node.input(0).shape() && node.output().shape();
}

std::vector<const Node*> movesEndingAt(const Value& value) {
  std::vector<const Node*> chain;
  for (const Node* node = value.producer(); node != nullptr && isMove(*node) && chain.size() < kLongestChain;) {
    chain.insert(chain.begin(), node);
    node = node->input(0).soleUser() != nullptr ? node->input(0).producer() : nullptr;
  }
  return chain;
}

std::vector<const Node*> movesStartingAt(const Value& value) {
  std::vector<const Node*> chain;
  for (const Value* at = &value; at->soleUser() != nullptr && chain.size() < kLongestChain;) {
    const Node* node = at->soleUser();
    if (!isMove(*node) || &node->input(0) != at) break;
    chain.push_back(node);
    at = &node->output();
  }
  return chain;
}

}  // namespace onnxfold::match
