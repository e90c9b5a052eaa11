#pragma once

#include <vector>

#include "onnxfold/rule.h"
#include "passes/engine/pass.h"

namespace onnxfold {

/// A caller's passes in the form that the engine runs. Both must outlive the rewrite.
class CustomPasses {
 public:
  explicit CustomPasses(const std::vector<api::Pass>& passes);
  void installIn(RewriteOptions& options) const;

 private:
  std::vector<Pass> passes_;
};

}  // namespace onnxfold
