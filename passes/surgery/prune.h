#pragma once

#include <functional>

#include "core/ir/graph.h"

namespace onnxfold {

/// Removes the nodes that no one reads and that `mayGo` accepts, then the constants that no one reads.
/// The graph must be sorted.
void removeUnused(Graph& graph, const std::function<bool(const Node&)>& mayGo);

}  // namespace onnxfold
