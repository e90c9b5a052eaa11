#include "passes/registry.h"

#include "passes/control/control.h"
#include "passes/fold/fold.h"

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

      // Layout.

      // Fuse.

      // Target.
      mergeWeightsPass(),
  };
  return passes;
}

}  // namespace onnxfold
