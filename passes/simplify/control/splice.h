#pragma once

#include "core/ir/clone.h"
#include "passes/engine/patch.h"

namespace onnxfold {

/// A copy in topological order; edits may have left the original in any.
std::unique_ptr<Graph> sortedCopy(const Graph& graph);

/// Copies the nodes of sorted graphs into a patch, and expands the calls of local functions among them if asked to.
class Splicer {
 public:
  explicit Splicer(Patch& patch, bool expandsCalls = false) : patch_(patch), expandsCalls_(expandsCalls) {}

  /// The graph's outputs, given one value for each of its inputs. Copies of one graph share its constants.
  Operands splice(const Graph& graph, const Operands& inputs, ValueMap& map);
  /// The outputs of a call that is to read `inputs` in place of its own.
  Operands expand(const Node& call, const Operands& inputs);
  /// Gives the root's outputs their replacements, unless a random operator was copied.
  Outcome replace(const Node& root, const Operands& outputs);

 private:
  void copy(const Node& node, ValueMap& map);

  Patch& patch_;
  bool expandsCalls_;
  bool copiedRandom_ = false;
};

/// The value that a chain of Identity nodes passes on.
const Value& throughIdentities(const Value& value);
/// The only element of an integer or bool tensor, if it is known.
std::optional<int64_t> knownScalar(const Value& value);

}  // namespace onnxfold
