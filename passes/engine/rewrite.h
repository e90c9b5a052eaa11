#pragma once

#include "core/ir/model.h"
#include "passes/engine/journal.h"
#include "passes/engine/options.h"

namespace onnxfold {

/// Infers facts, then runs the chosen passes until nothing changes. Leaves the model sorted.
/// Throws BadInput for a pass or a name to keep that does not exist.
Journal rewrite(Model& model, const RewriteOptions& options);

}  // namespace onnxfold
