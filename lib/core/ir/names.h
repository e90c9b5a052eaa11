#pragma once

#include <string>
#include <unordered_map>

#include "core/ir/graph.h"

namespace onnxfold {

/// Hands out names that no one has yet.
class NameTable {
 public:
  /// Marks a name as taken. False if it was already.
  bool reserve(const std::string& name) { return nextSuffix_.emplace(name, 1).second; }
  /// `wish`, or `wish` with a number after it.
  std::string unique(const std::string& wish);

 private:
  std::unordered_map<std::string, int> nextSuffix_;
};

/// Names every value that needs a name, so that none hides or repeats one that it can see, and makes the
/// names that nodes have unique. The main graph's inputs and outputs keep theirs.
void makeNamesUnique(Graph& graph);

}  // namespace onnxfold
