#pragma once

#include <span>

#include "passes/match/values.h"

namespace onnxfold::match {

/// Where Reshapes and Transposes put a tensor's elements, whichever way they are spelled. The result is a nest of
/// loops over the source, each with a count and a stride; equal nests give the same elements in the same order.
class Rearrangement {
 public:
  /// Every element stays where it is.
  explicit Rearrangement(const Dims& shape);
  /// Of nodes in a row, as `movesEndingAt` gives them. Nothing if a Transpose cuts across the loops.
  static std::optional<Rearrangement> of(std::span<const Node* const> chain);

  /// Sees the elements as a tensor of this shape, and transposes that. False if that is no nest of loops.
  bool transpose(const Dims& shape, const Ints& perm);
  /// These take a shape [N, C, H, W].
  bool spaceToDepth(const Dims& shape, int64_t block, bool channelsFirst = false);
  bool depthToSpace(const Dims& shape, int64_t block, bool channelsFirst);

  bool operator==(const Rearrangement&) const = default;

 private:
  struct Loop {
    bool operator==(const Loop&) const = default;
    Dim count, stride;
  };

  void append(const Loop& loop);

  /// From the outermost in. None has a count of 1, and none could be joined with its neighbour.
  std::vector<Loop> loops_;
};

/// Whether a node only rearranges a tensor of known shape.
bool isMove(const Node& node);
/// A few such nodes in a row, the first one first, in which each result but the last has one use.
std::vector<const Node*> movesEndingAt(const Value& value);
std::vector<const Node*> movesStartingAt(const Value& value);

}  // namespace onnxfold::match
