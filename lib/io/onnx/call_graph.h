#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// Throws if local functions are recursive or defined twice, or would expand beyond the limits.
void checkCallGraph(const Model& model);
/// With those of subgraphs, and a function's once per call.
int64_t expandedNodeCount(const Model& model);
/// A function may import another opset than the model, but only for operators that are the same in both. Names the
/// first one that is not; empty if there is none.
std::string findOpsetConflict(const Model& model);

}  // namespace onnxfold
