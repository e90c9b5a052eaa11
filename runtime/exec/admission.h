#pragma once

#include "runtime/exec/runner.h"

/// Checks that come before a model runs.
namespace onnxfold {

/// Throws Unsupported if the model's function calls expand to more than limits::kExpandedNodes nodes.
void requireBoundedCalls(const Model& model);
/// Throws BadInput unless the feed has each input that needs a value, as it is declared, and nothing else.
void requireFittingFeed(const Graph& graph, const Feed& feed);

}  // namespace onnxfold
