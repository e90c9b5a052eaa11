#pragma once

#include "core/ir/graph.h"

namespace onnxfold {

struct InputAxis {
  size_t input;
  int64_t axis;
};

/// If each entry along this axis of a node's only output is computed apart from the others: the axes of the inputs
/// whose entries of the same index go into it. An axis of size 1, which is broadcast, is not listed; a dynamic one that
/// may be broadcast is. A Reshape's target is not listed either, though it names the size.
std::optional<std::vector<InputAxis>> sourcesOfAxis(const Node& node, int64_t axis);

}  // namespace onnxfold
