#pragma once

#include "core/ir/model.h"
#include "passes/engine/journal.h"
#include "passes/engine/options.h"

namespace onnxfold {

/// Infers facts, then runs the chosen passes, stage by stage. Leaves the model sorted.
/// Throws BadInput for a pass or a name to keep that does not exist.
Journal rewrite(Model& model, const RewriteOptions& options);
/// Whether all passes that the options choose are exact, so that a tensor that keeps its name keeps its contents.
bool isExact(const RewriteOptions& options);

}  // namespace onnxfold
