#pragma once

#include <deque>
#include <unordered_set>

#include "core/ir/graph.h"

namespace onnxfold {

/// First in, first out, each node once. So a node with many neighbours waits until they have all changed.
class Worklist {
 public:
  void push(const Node* node) {
    if (node != nullptr && queued_.insert(node).second) order_.push_back(node);
  }

  /// Null when no live node is left.
  const Node* pop() {
    while (!order_.empty()) {
      const Node* node = order_.front();
      order_.pop_front();
      queued_.erase(node);
      if (!node->isRemoved()) return node;
    }
    return nullptr;
  }

 private:
  std::deque<const Node*> order_;
  std::unordered_set<const Node*> queued_;
};

}  // namespace onnxfold
