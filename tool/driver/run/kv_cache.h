#pragma once

#include <optional>

#include "runtime/backend/runner.h"

namespace onnxfold {

/// The inputs and outputs through which a decoder hands keys and values from one step to the next.
struct KvCache {
  struct Entry {
    const Value* past = nullptr;
    /// The output that becomes `past`.
    size_t present = 0;
    /// The axis of `past` that grows. An encoder's keys and values have none.
    std::optional<size_t> lengthAxis;
  };

  bool empty() const { return entries.empty(); }
  const Entry* entryOf(const Value& input) const;
  bool canGenerate() const { return !empty() && tokens != nullptr && logits; }

  std::vector<Entry> entries;
  /// The new part of the sequence, with its length on axis 1: token ids or their embeddings.
  const Value* sequence = nullptr;
  /// The same if it holds ids.
  const Value* tokens = nullptr;
  /// These cover the cached tokens and the new ones.
  Operands masks;
  Operands positions;
  /// Of a merged decoder: true where the cache is filled.
  const Value* branchSwitch = nullptr;
  std::optional<size_t> logits;
};

/// Empty if the graph has no cache that grows.
KvCache findKvCache(const Graph& graph);

}  // namespace onnxfold
