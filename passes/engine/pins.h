#pragma once

#include <set>
#include <string>
#include <unordered_set>

#include "passes/engine/change.h"

namespace onnxfold {

/// The nodes and tensors of --keep. While this lives, those of the main graph count as its outputs,
/// so that no rule takes one for the inside of a pattern.
class Pins {
 public:
  /// Throws BadInput for a name that the graph lacks.
  Pins(Graph& graph, const std::set<std::string>& names);
  Pins(const Pins&) = delete;
  ~Pins();

  bool holds(const Value& value) const { return !values_.empty() && values_.contains(&value); }
  /// A kept value that the change would replace, or cut off from its readers. Null if there is none.
  const Value* brokenBy(const Change& change) const;
  /// For a kept value that had to be replaced.
  void handOver(const Value& old, const Value& now);

 private:
  void pin(const Value& value);

  Graph& graph_;
  size_t trueOutputs_;
  std::unordered_set<const Value*> values_, listed_;
};

/// Whether --keep names the node or one of its outputs; the value or its producer.
bool isNamedIn(const std::set<std::string>& keep, const Node& node);
bool isNamedIn(const std::set<std::string>& keep, const Value& value);

}  // namespace onnxfold
