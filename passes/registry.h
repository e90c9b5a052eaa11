#pragma once

#include <vector>

#include "passes/engine/pass.h"

namespace onnxfold {

/// The one list of passes. Within a phase, rules are tried in this order.
const std::vector<Pass>& allPasses();

}  // namespace onnxfold
