#include "passes/registry.h"

#include "passes/algebra/algebra.h"
#include "passes/control/control.h"
#include "passes/fold/fold.h"
#include "passes/fuse/fuse.h"
#include "passes/layout/layout.h"
#include "passes/ort/ort.h"
#include "passes/pad/pad.h"
#include "passes/quant/quant.h"
#include "passes/shape/shape.h"
#include "passes/weights/weights.h"

namespace onnxfold {

const std::vector<Pass>& allPasses() {
  static const std::vector<Pass> passes = {
      // Simplify.
      removeDeadPass(),
      removeIdentitiesPass(),
      foldConstantsPass(),
      mergeDuplicatesPass(),
      removeNoOpsPass(),
      foldShapesPass(),
      shareSizesPass(),
      inlineFunctionsPass(),
      simplifyControlFlowPass(),
      unrollLoopsPass(),
      foldPadPass(),
      foldAffinePass(),
      formGemmPass(),
      mergeTransposesPass(),
      convWindowsPass(),
      simplifyQuantizationPass(),
      simplifyArithmeticPass(),
      mergeClampsPass(),
      mergeCastsPass(),
      mergeReductionsPass(),
      mergeReshapesPass(),
      mergeSlicesPass(),
      formSplitsPass(),
      dropBroadcastsPass(),
      simplifyIndexingPass(),
      removeSequencesPass(),
      fuseUpsamplingPass(),

      // Layout.
      pushTransposesPass(),

      // Fuse.
      ortTransformerPass(),
      ortEmbeddingPass(),
      ortSkipNormPass(),
      fuseActivationsPass(),
      fuseLeakyReluPass(),
      fusePReluPass(),
      fuseSoftplusPass(),
      fuseSwishPass(),
      fuseNormsPass(),
      fuseGroupNormPass(),
      fuseReductionsPass(),
      fuseBlocksPass(),
      fuseAttentionPass(),
      fuseRotaryPass(),
      fuseLpNormPass(),
      fuseCellsPass(),
      mergeScalesPass(),
      mergeSiblingsPass(),
      mergeSiblingConvsPass(),

      // Target.
      ortIntegerGroupsPass(),
      ortBlockWeightsPass(),
      ortLayersPass(),
      explicitPadsPass(),
      mergeHeadsPass(),
      mergeRowMovesPass(),
      formGathersPass(),
      narrowBroadcastsPass(),
      rebuildSizesPass(),
      mergeWeightsPass(),
  };
  return passes;
}

}  // namespace onnxfold
