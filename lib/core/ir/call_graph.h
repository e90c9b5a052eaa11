#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// The model's nodes, with those of subgraphs, once every call is replaced by its function's body. One with long
/// names or lists counts as several. Throws BadInput if a function is recursive, and Unsupported past the limits.
int64_t expandedNodeCount(const Model& model);
/// Throws as `expandedNodeCount` does, also for functions that nothing calls.
void checkCallGraph(const Model& model);
/// The graphs that a function can bring into a model: its body, and those among its attributes' defaults.
std::vector<const Graph*> graphsOf(const Function& function);

}  // namespace onnxfold
