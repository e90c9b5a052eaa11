#pragma once

#include "passes/engine/options.h"
#include "passes/surgery/surgery.h"

namespace onnxfold {

/// The tensors of `source` at which to cut it, so that as much of it as can be fits the target. The cut has been
/// tried, with this surgery and these rewrites. Empty if no head fits, or all of the model does.
Strings findLargestHead(const Model& source, SurgeryOptions surgery, RewriteOptions options);

}  // namespace onnxfold
