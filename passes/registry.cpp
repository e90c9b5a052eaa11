#include "passes/registry.h"

#include "passes/control/control.h"
#include "passes/fold/fold.h"
#include "passes/fuse/fuse.h"
#include "passes/layout/layout.h"
#include "passes/ort/ort.h"
#include "passes/pad/pad.h"
#include "passes/quant/quant.h"
#include "passes/weights/weights.h"

namespace onnxfold {

const std::vector<Pass>& allPasses() {
  static const std::vector<Pass> passes = {
      // Simplify.
      removeDeadPass(),
      removeIdentitiesPass(),
      foldConstantsPass(),
      mergeDuplicatesPass(),
      inlineFunctionsPass(),
      simplifyControlFlowPass(),
      unrollLoopsPass(),
      foldPadPass(),
      foldAffinePass(),
      formGemmPass(),
      mergeTransposesPass(),
      convWindowsPass(),
      simplifyQuantizationPass(),

      // Layout.
      pushTransposesPass(),

      // Fuse.
      ortTransformerPass(),
      fuseActivationsPass(),
      fuseSwishPass(),
      fuseNormsPass(),
      fuseGroupNormPass(),
      fuseReductionsPass(),
      fuseBlocksPass(),
      fuseAttentionPass(),
      fuseRotaryPass(),
      mergeScalesPass(),

      // Target.
      ortLayersPass(),
      mergeHeadsPass(),
      mergeWeightsPass(),
  };
  return passes;
}

}  // namespace onnxfold
