#pragma once

#include <unordered_map>

#include "runtime/backend/runner.h"
#include "runtime/plan/partition.h"

namespace onnxfold {

/// Whether the graph extends an input into an output, with a Concat or inside an attention operator.
bool hasKvCache(const Graph& graph);

/// Notices that a caller feeds outputs back, as it does when it decodes, and knows where those lie.
class KvTracker {
 public:
  /// Whether the feed holds a result of the run before.
  bool continuesLastRun(const Feed& feed) const;
  /// Null unless it is such a result, and grew in place.
  std::shared_ptr<GrowingTensor> storeOf(const Tensor& tensor) const;
  void remember(const std::vector<Datum>& results, const Scope& scope);
  void forget() { results_.clear(); }

 private:
  /// By identity.
  std::unordered_map<const void*, Held> results_;
};

}  // namespace onnxfold
