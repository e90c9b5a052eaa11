#pragma once

#include "runtime/plan/placement.h"

namespace onnxfold {

/// Turns a node that only moves data into views and copies. False, with nothing changed, for any other node.
/// New buffers go to `preferred` where the data has to be copied together anyway.
bool lowerDataMovement(const Node& node, Placement& placement, Backend& preferred);

}  // namespace onnxfold
