#pragma once

#include <vector>

#include "passes/engine/pass.h"

namespace onnxfold {

/// The passes that the options ask for, in order. Throws BadInput for a name that no pass has.
std::vector<const Pass*> selectPasses(const RewriteOptions& options);

}  // namespace onnxfold
