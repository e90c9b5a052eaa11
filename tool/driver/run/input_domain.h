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
  std::optional<Dim> sequenceLength;
  /// It numbers the tokens of a sequence.
  bool isPosition = false;
};

InputDomain findInputDomain(const Value& input);

/// Whether output 0 of the node has the numbers of its input `index`, in whichever order or type.
bool passesValuesOn(const Node& node, size_t index);
/// The dimensions as the file names them; empty if it gives no rank.
Dims declaredDims(const Value& input);

/// Whether `word`, which is in lower case, occurs in the name.
bool mentions(const std::string& name, std::string_view word);

}  // namespace onnxfold
