#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/backend/runner.h"
#include "runtime/plan/partition.h"

namespace onnxfold {

/// A Concat that extends an input of a graph into an output.
bool extendsKvCache(const Node& node);

/// Notices that a caller feeds outputs back, as it does when it decodes, and then lets the KV cache grow in place.
class KvAppender {
 public:
  explicit KvAppender(const Graph& graph);

  /// Whether the feed holds a result of the run before.
  bool continuesLastRun(const Feed& feed);
  void finishRun(const std::vector<Datum>& results);
  /// The result of such a Concat. Nothing if its inputs are unusual, which is then left to its kernel.
  std::optional<Held> append(const Node& node, const Datum& past, const Datum& fresh);

 private:
  bool hasCache_;
  std::vector<Datum> lastResults_;
  std::unordered_map<const Node*, Held> presents_;
};

}  // namespace onnxfold
