#pragma once

#include "tool/driver/optimize/optimize.h"

namespace onnxfold {

/// Names a flag that would make the result faster; empty if there is none. The result needs its facts.
std::string hintOnSpeed(const Model& result, const OptimizeOptions& options);

}  // namespace onnxfold
