#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// Declares the types and shapes that are proved of inner tensors, so that they are saved as `value_info`.
/// It declares nothing that ONNX's strict checker would object to.
void declareInferredShapes(Model& model);

}  // namespace onnxfold
