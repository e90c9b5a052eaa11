#include "passes/match/repetition.h"

#include <algorithm>

namespace onnxfold::match {
namespace {

Dim sizeAfter(const Dims& shape, size_t axis) {
  return product(Dims(shape.begin() + static_cast<int64_t>(axis) + 1, shape.end()));
}

/// Whether the node makes copies of its first input, which is a reshaped value that nothing else reads.
bool copiesReshaped(const Node& node) {
  if (!node.is(Op::Expand) && !node.is(Op::Tile) && !node.is(Op::Concat)) return false;
  const Value& input = node.input(0);
  const Operands copies = node.is(Op::Concat) ? node.inputs() : Operands{&input};
  if (input.uses().size() != copies.size() || copies != Operands(copies.size(), &input)) return false;
  return input.shape() && input.rank() == node.output().rank() && input.producer() != nullptr &&
         hasTrait(*input.producer(), kReshaping);
}

/// Grows `shape` toward `goal` as the node does, if that repeats whole entries of its axes.
bool follow(const Node& copy, Dims& shape, const Dims& goal) {
  const Dims &before = *copy.input(0).shape(), &after = *copy.output().shape();
  for (size_t copied = before.size(); copied-- > 0;) {
    if (provablyEqual(before[copied], after[copied])) continue;
    if (before[copied] != 1 || after[copied].constant().value_or(0) < 2) return false;
    const Dim block = sizeAfter(after, copied);
    size_t axis = 0;
    while (axis < shape.size() && (shape[axis] == goal[axis] || sizeAfter(shape, axis) != block)) ++axis;
    if (axis == shape.size()) return false;
    shape[axis] = shape[axis] * after[copied];
  }
  return true;
}

std::optional<Repetition> repetitionOf(const Value& source, const std::vector<const Node*>& broadcasts,
                                       const Dims& goal) {
  if (source.rank() != std::ssize(goal)) return std::nullopt;
  Dims shape = *source.shape();
  const auto fits = [&](const Node* copy) { return follow(*copy, shape, goal); };
  if (!std::all_of(broadcasts.rbegin(), broadcasts.rend(), fits) || shape != goal) return std::nullopt;
  Repetition result{&source, {}};
  for (size_t axis = 0; axis < goal.size(); ++axis) {
    const Dim& size = (*source.shape())[axis];
    if (size == 0) return std::nullopt;
    const std::optional<Dim> factor = exactDiv(goal[axis], size);
    if (!factor || !factor->isConstant()) return std::nullopt;
    result.factors.push_back(factor->value());
  }
  return result;
}

}  // namespace

std::optional<Repetition> Repetition::endingAt(const Node& reshape) {
  constexpr size_t kMaxBroadcasts = 2;
  if (!hasTrait(reshape, kReshaping) || !reshape.output().shape()) return std::nullopt;
  std::optional<Repetition> longest;
  std::vector<const Node*> broadcasts;
  for (const Value* at = &reshape.input(0); broadcasts.size() < kMaxBroadcasts;) {
    while (at->soleUser() != nullptr && at->producer() != nullptr && hasTrait(*at->producer(), kReshaping)) {
      at = &at->producer()->input(0);
    }
    if (at->soleUser() == nullptr || at->producer() == nullptr || !copiesReshaped(*at->producer())) break;
    broadcasts.push_back(at->producer());
    at = &broadcasts.back()->input(0).producer()->input(0);
    if (auto found = repetitionOf(*at, broadcasts, *reshape.output().shape())) longest = std::move(found);
  }
  return longest;
}

}  // namespace onnxfold::match
