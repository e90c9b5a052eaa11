#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace onnxfold {

/// What a graph expects of an input's elements, as far as its readers show it.
struct InputDomain {
  /// It indexes tables, of which the smallest has this many rows.
  std::optional<int64_t> tableSize;
  /// It is compared with this constant, as a switch is.
  std::optional<int64_t> comparedWith;
  bool isMask = false;
  /// It tells how much of a sequence is filled.
  bool isLength = false;
};

InputDomain findInputDomain(const Value& input);

}  // namespace onnxfold
