#pragma once

#include <vector>

#include "onnxfold/rule.h"
#include "passes/engine/pass.h"

namespace onnxfold {

/// A caller's passes in the form that the engine runs. Both must outlive the rewrite.
class CustomPasses {
 public:
  struct Adapter : Pass {
    const api::Pass* source = nullptr;
  };

  explicit CustomPasses(const std::vector<api::Pass>& passes);
  /// They must be the only extra passes, since each finds itself by its place among those.
  void installIn(RewriteOptions& options) const;

 private:
  std::vector<Adapter> adapters_;
};

}  // namespace onnxfold
