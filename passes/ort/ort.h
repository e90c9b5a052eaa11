#pragma once

#include "passes/engine/pass.h"

/// ONNX Runtime's own operators. Its CPU provider has them for float alone.
namespace onnxfold {

Pass ortLayersPass();
Pass ortTransformerPass();
Pass ortSkipNormPass();

}  // namespace onnxfold
