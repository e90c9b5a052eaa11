#pragma once

#include "passes/engine/pass.h"

/// ONNX Runtime's own operators. Its CPU provider has no half-precision kernels for them.
namespace onnxfold {

Pass ortLayersPass();
Pass ortTransformerPass();
Pass ortSkipNormPass();
Pass ortEmbeddingPass();
Pass ortIntegerGroupsPass();
Pass ortBlockWeightsPass();

}  // namespace onnxfold
