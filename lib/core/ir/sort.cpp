#include <algorithm>
#include <queue>

#include "core/base/error.h"
#include "core/ir/graph.h"

namespace onnxfold {
namespace {

using Nodes = std::vector<std::unique_ptr<Node>>;

void renumber(const Nodes& nodes) {
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i]->position = static_cast<int64_t>(i);
}

/// Calls `visit` with the position of each node of the same graph that this one waits for.
template <class Visit>
void forEachProducer(const Node& node, const Visit& visit) {
  for (const Value* value : node.allInputs()) {
    if (value->producer() != nullptr && value->graph() == node.graph()) visit(value->producer()->position);
  }
}

bool isOrdered(const Nodes& nodes) {
  bool ordered = true;
  for (const auto& node : nodes) {
    forEachProducer(*node, [&](int64_t producer) { ordered = ordered && producer < node->position; });
  }
  return ordered;
}

[[noreturn]] void reportCycle(const Nodes& nodes, const Ints& waitsFor) {
  // Going back through waiting nodes must come round to one of them, and that one is on the cycle.
  int64_t at =
      std::find_if(waitsFor.begin(), waitsFor.end(), [](int64_t count) { return count > 0; }) - waitsFor.begin();
  for (std::vector<bool> seen(nodes.size()); !seen[at];) {
    seen[at] = true;
    forEachProducer(*nodes[at], [&](int64_t producer) { at = waitsFor[producer] > 0 ? producer : at; });
  }
  badInput("the graph has a cycle through ", nodes[at]->describe());
}

/// Of the nodes that are ready, the one with the lowest position goes next.
Ints topologicalOrder(const Nodes& nodes) {
  std::vector<Ints> followers(nodes.size());
  Ints waitsFor(nodes.size());
  std::priority_queue<int64_t, Ints, std::greater<>> ready;
  for (const auto& node : nodes) {
    forEachProducer(*node, [&](int64_t producer) {
      followers[producer].push_back(node->position);
      ++waitsFor[node->position];
    });
    if (waitsFor[node->position] == 0) ready.push(node->position);
  }
  Ints order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int64_t follower : followers[order.back()]) {
      if (--waitsFor[follower] == 0) ready.push(follower);
    }
  }
  if (order.size() < nodes.size()) reportCycle(nodes, waitsFor);
  return order;
}

}  // namespace

void Graph::sort() {
  for (const auto& node : nodes_) {
    if (!node->isRemoved_) continue;
    for (const auto& output : node->outputs_) {
      if (output->isUsed()) unsupported("internal error: ", node->describe(), " was removed while still in use");
    }
  }
  std::erase_if(nodes_, [](const auto& node) { return node->isRemoved_; });
  std::erase_if(initializers_, [](const Value* value) { return value->isRemoved_; });
  std::erase_if(sources_, [](const auto& value) { return value->isRemoved_; });

  const auto earlier = [](const auto& a, const auto& b) { return a->position < b->position; };
  if (!std::is_sorted(nodes_.begin(), nodes_.end(), earlier)) std::stable_sort(nodes_.begin(), nodes_.end(), earlier);
  renumber(nodes_);
  if (!isOrdered(nodes_)) {
    Nodes sorted;
    for (const int64_t position : topologicalOrder(nodes_)) sorted.push_back(std::move(nodes_[position]));
    nodes_ = std::move(sorted);
    renumber(nodes_);
  }
  nextPosition_ = std::ssize(nodes_);
  for (const auto& node : nodes_) {
    if (!node->hasSubgraphs_) continue;
    for (Graph* subgraph : node->subgraphs()) subgraph->sort();
  }
}

}  // namespace onnxfold
