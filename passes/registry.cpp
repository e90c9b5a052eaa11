#include "passes/registry.h"

#include "passes/fold/fold.h"

namespace onnxfold {

const std::vector<Pass>& allPasses() {
  static const std::vector<Pass> passes = {
      // Simplify.
      removeDeadPass(),
      removeIdentitiesPass(),
      foldConstantsPass(),
      mergeDuplicatesPass(),

      // Layout.

      // Fuse.

      // Target.
      mergeWeightsPass(),
  };
  return passes;
}

}  // namespace onnxfold
