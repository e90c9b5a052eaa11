#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass removeDeadPass();
Pass removeIdentitiesPass();
Pass foldConstantsPass();
Pass mergeDuplicatesPass();
Pass mergeWeightsPass();
Pass simplifyQuantizationPass();

Pass inlineFunctionsPass();
Pass simplifyControlFlowPass();
Pass unrollLoopsPass();

Pass foldAffinePass();
Pass formGemmPass();

Pass simplifyArithmeticPass();
Pass mergeClampsPass();
Pass mergeCastsPass();
Pass dropBroadcastsPass();
Pass mergeReductionsPass();
Pass simplifyIndexingPass();
Pass removeSequencesPass();

Pass foldShapesPass();
Pass shareSizesPass();
Pass removeNoOpsPass();
Pass mergeReshapesPass();
Pass mergeSlicesPass();
Pass formSplitsPass();

/// These run after the fusions. A Shape of an inner tensor, a Gather, or a mask in a smaller shape can hide a pattern.
Pass formGathersPass();
Pass narrowBroadcastsPass();
Pass rebuildSizesPass();

}  // namespace onnxfold
