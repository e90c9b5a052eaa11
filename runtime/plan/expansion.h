#pragma once

#include "core/ir/graph.h"
#include "runtime/plan/node_evaluator.h"

namespace onnxfold {

/// Writes a composite node, in a form that no tuned kernel takes, as nodes that have such kernels. Its inputs belong to
/// `graph` and have static shapes. Gives a value for each output that has a name; or nothing, if the node
/// stays. Nodes that nobody reads may have been added either way. While `decoding`, a KV cache inside an
/// attention operator becomes a Concat before it, which can grow in place.
Operands expand(const Node& node, Graph& graph, const NodeEvaluator& evaluator, bool decoding);

}  // namespace onnxfold
