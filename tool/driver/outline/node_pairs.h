#pragma once

#include "core/ir/model.h"
#include "core/ir/node_text.h"
#include "tool/driver/outline/pairing.h"

namespace onnxfold {

/// False for a Constant node that is just a weight.
bool computes(const Node& node);

/// Pairs the nodes that compute by their first output's name, or else their own.
Pairs<const Node*> pairNodes(const Model& first, const Model& second);

/// One phrase each. The nodes of subgraphs are compared on their own.
Strings nodeDifferences(const Node& before, const Node& after, const SameInput& isSame);

}  // namespace onnxfold
