#pragma once

#include "passes/engine/change.h"
#include "passes/engine/journal.h"

namespace onnxfold {

/// Fills in the nodes of a committed change, and what their operators alone do not tell.
void recordChange(const Change& change, RewriteRecord& record);

}  // namespace onnxfold
