#pragma once

#include <unordered_map>

#include "core/ir/graph.h"

namespace onnxfold {

/// Whether an integer kernel makes the value, and rounds it.
bool isRequantized(const Value& value);

/// Imitates another order of operations: it moves each rounded number by some units of its last place.
/// Equal numbers move alike, and those with few digits, such as masks and sizes, were exact and stay.
class Jitter {
 public:
  /// `outputTypes` has, for each output of the graph, a type whose rounding counts although the graph may not use it.
  Jitter(const Graph& graph, const std::vector<ElementType>& outputTypes);

  /// Whether the node that makes the value rounds, as one that only moves or picks elements does not.
  static bool isRounded(const Value& value, ElementType type);
  /// Runs 2k and 2k + 1 move in opposite directions, so that one of them crosses a threshold that is near.
  Datum moved(const Value& value, const Datum& datum, int run) const;

 private:
  double coarseStepOf(const Value& value) const;

  /// The least epsilon among the `outputTypes` of the outputs that a value goes into.
  std::unordered_map<const Value*, double> steps_;
};

}  // namespace onnxfold
