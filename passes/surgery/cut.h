#pragma once

#include "core/ir/graph.h"

namespace onnxfold {

/// What an inner value is declared as once it is an input or an output. Throws Unsupported if too little is known.
Facts interfaceFacts(const Value& value);
/// Removes the nodes and constants that no output needs. The graph must be sorted.
void removeUnused(Graph& graph);
/// Makes these tensors inputs, and those the outputs unless there are none. The graph needs its facts.
void cut(Graph& graph, const Strings& inputNames, const Strings& outputNames);

}  // namespace onnxfold
