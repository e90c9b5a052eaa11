#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"

namespace onnxfold {

/// `evaluateNode` for constant inputs. A large weight that is only rearranged or mapped element by element
/// comes back as a lazy tensor, so that it takes no memory until it is read.
std::vector<Datum> computeConstantNode(const Node& node, std::span<const Datum> inputs);

}  // namespace onnxfold
