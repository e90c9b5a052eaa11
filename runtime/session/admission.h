#pragma once

#include "runtime/backend/runner.h"

/// Checks that come before a model runs.
namespace onnxfold {

/// Each call keeps a body and a plan of its own. This was measured on a tree of calls.
constexpr uint64_t kBytesPerCalledNode = 5 << 10;

/// Throws Unsupported if the model's function calls expand to more nodes than the limit, or than memory holds.
void requireBoundedCalls(const Model& model);
/// Throws Unsupported if the facts show a tensor above limits::kTensorBytes, which a run might take long to reach.
void requireBoundedTensors(const Operands& results);
/// Throws BadInput unless the feed has each input that needs a value, as it is declared, and nothing else.
void requireFittingFeed(const Graph& graph, const Feed& feed);

}  // namespace onnxfold
