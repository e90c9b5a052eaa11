#pragma once

#include "passes/match/values.h"

namespace onnxfold::match {

/// Each entry of a tensor stands several times in a row: Reshapes around an Expand, a Tile or a Concat, once or twice.
struct Repetition {
  /// For the last Reshape. The source has the rank of its result, and all values in between have one use.
  static std::optional<Repetition> endingAt(const Node& reshape);

  const Value* source = nullptr;
  /// How often, for each axis.
  Ints factors;
};

}  // namespace onnxfold::match
