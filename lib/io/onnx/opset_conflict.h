#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// A function may import another opset than the model, but only for operators that are the same in both. Names the
/// first one that is not; empty if there is none.
std::string findOpsetConflict(const Model& model);

}  // namespace onnxfold
