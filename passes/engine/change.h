#pragma once

#include <unordered_set>
#include <vector>

#include "core/ir/graph.h"

namespace onnxfold {

/// What a patch comes to once its unused parts are left out.
struct Change {
  struct Rewire {
    const Value* old;
    const Value* now;
    /// `old` stays a graph output, since `now` cannot take that name and nothing would be gained by an Identity.
    bool leavesOutput = false;
  };

  /// Whether it belongs to the patch, as long as that is not committed.
  static bool isNew(const Value& value) { return value.graph() == nullptr; }

  /// The values that it would leave without a use. Being a graph output is no use for `mockOutputs`.
  std::vector<const Value*> orphans(const std::unordered_set<const Value*>& mockOutputs = {}) const;

  const Node* root = nullptr;
  std::vector<Rewire> rewires;
  /// Each after its producers.
  std::vector<Node*> added;
  std::vector<Value*> constants;
  /// Filled by the commit.
  std::vector<const Node*> removed;
};

}  // namespace onnxfold
