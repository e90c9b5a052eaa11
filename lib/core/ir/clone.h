#pragma once

#include <unordered_map>

#include "core/ir/model.h"

namespace onnxfold {

/// From originals to their copies. A value that is not in it stands for itself, as a capture does.
using ValueMap = std::unordered_map<const Value*, const Value*>;

/// A copy that belongs to no graph yet, with copies of its subgraphs. Its outputs are entered into `map`.
std::unique_ptr<Node> cloneNode(const Node& node, ValueMap& map);
/// The nodes need not be in order.
std::unique_ptr<Graph> cloneGraph(const Graph& graph, ValueMap& map);

/// The function's body for one call, sorted, with the call's attributes in place of the references.
/// It has one input per input that the call passes; those that the call leaves out are left out inside too.
std::unique_ptr<Graph> instantiate(const Function& function, const Node& call);

}  // namespace onnxfold
