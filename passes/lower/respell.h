#pragma once

#include "core/builder/node_factory.h"

/// One node in another opset. What takes several nodes there is a decomposition.
namespace onnxfold::lower {

constexpr int kOldestWrittenOpset = 7;

/// Whether the node is valid and means the same in that opset, just as it is.
bool readsTheSame(const Node& node, int opset, const Schemas& schemas);
/// The node as that opset spells it. Throws Unsupported, with the reason, if no single node means the same.
const Node& respell(const Node& node, int opset, NodeFactory& factory, const Schemas& schemas);

}  // namespace onnxfold::lower
