#pragma once

#include "passes/engine/journal.h"
#include "passes/engine/pass.h"

namespace onnxfold {

/// Runs until none of its phases changes anything. After a change it goes back to the first, whose rules are also
/// active beside those of the others. So all of a stage's rewrites must lower one measure; the next may have another.
struct Stage {
  std::vector<Phase> phases;
  /// Otherwise it gives up accuracy, and inner tensors do not keep their contents.
  bool isExact = true;
  /// Called before its first phase. May be null.
  void (*prepare)(Model& model, const RewriteOptions& options) = nullptr;
};

/// Infers facts, and then runs the stages one after the other.
Journal runStages(Model& model, const std::vector<Stage>& stages, std::vector<Pass> passes,
                  const RewriteOptions& options);

}  // namespace onnxfold
