#include "passes/registry.h"

namespace onnxfold {

const std::vector<Pass>& allPasses() {
  static const std::vector<Pass> passes = {
      // Simplify.

      // Layout.

      // Fuse.

      // Target.
  };
  return passes;
}

}  // namespace onnxfold
