#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// Throws if local functions are recursive or defined twice, or would expand beyond the limits.
void checkCallGraph(const Model& model);

}  // namespace onnxfold
