#pragma once

#include <vector>

#include "passes/engine/engine.h"

namespace onnxfold {

const std::vector<Stage>& allStages();
/// The one list of passes. Within a phase, rules are tried in this order.
const std::vector<Pass>& allPasses();
/// As Target::named, and with the names of the passes checked.
Target findTarget(const std::string& nameOrFile);

}  // namespace onnxfold
