#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/ir/model.h"

namespace onnxfold {

/// The ids of the nodes that can compute in float16. The model must be sorted and have its facts.
std::set<uint64_t> nodesForFloat16(const Model& model, const std::set<std::string>& keep);

/// The float inputs that share the node's element type: not the scales of a Resize.
std::vector<size_t> floatInputs(const Node& node);

}  // namespace onnxfold
