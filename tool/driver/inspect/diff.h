#pragma once

#include "io/onnx/model_file.h"
#include "tool/driver/inspect/inspect_result.h"

namespace onnxfold {

/// Nodes are paired by their first output's name, or else their own; weights by name, or else by contents.
/// With `outline`, the result has both graphs.
DiffResult diffModels(const ModelSource& earlier, const ModelSource& later, bool outline = false);

}  // namespace onnxfold
