#pragma once

#include <vector>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

/// The facts of a node's outputs, by its shape rule, or by `schemas` (which may be null) if it has none.
/// For If, Loop and Scan it combines the facts that their bodies' outputs have now.
/// Throws BadInput, naming the node, where the node provably breaks the spec.
std::vector<Facts> inferNode(const OpView& view, const Schemas* schemas);

/// Sets the facts of a node's outputs, and first those of all values in its subgraphs, which must be sorted.
/// A node in a subgraph that cannot be valid raises no error, since its branch may never be taken: it gets no
/// facts, and its graph gets `hasRefusedNode`.
void inferInPlace(Node& node, const Schemas* schemas);

/// Whether neither the graph nor one around it, into which its nodes can see, has a refused node.
bool hasOnlyValidNodes(const Graph& graph);

/// Sorts the graph and computes every value's facts from the inputs and constants alone.
/// Calls of local functions are followed into their bodies.
void inferFacts(Model& model, const Schemas* schemas);

}  // namespace onnxfold
