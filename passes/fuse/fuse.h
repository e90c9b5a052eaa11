#pragma once

#include "passes/match/arithmetic.h"

namespace onnxfold::fuse {

using namespace match;
using namespace pattern;
// Here these are the types, not the operators.
using onnxfold::Range, onnxfold::Shape;

Pass fuseActivationsPass();
Pass fuseLeakyReluPass();
Pass fusePReluPass();
Pass fuseSoftplusPass();
Pass fuseSwishPass();
Pass fuseNormsPass();
Pass fuseGroupNormPass();
Pass fuseReductionsPass();
Pass fuseBlocksPass();
Pass fuseAttentionPass();
Pass fuseRotaryPass();
Pass fuseUpsamplingPass();
Pass fuseLpNormPass();
Pass fuseCellsPass();
Pass mergeSiblingsPass();
Pass mergeSiblingConvsPass();
/// It follows the fusions, whose patterns end in the scales that it takes away.
Pass mergeScalesPass();

/// ONNX Runtime's contrib operators. Its CPU provider has no half-precision kernels for them.
Pass ortLayersPass();
Pass ortTransformerPass();
Pass ortRotaryPass();
Pass ortSkipNormPass();
Pass ortEmbeddingPass();
Pass ortIntegerGroupsPass();
Pass ortBlockWeightsPass();

}  // namespace onnxfold::fuse
