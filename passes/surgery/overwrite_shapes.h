#pragma once

#include <map>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

/// A static batch size was overwritten. Only running both models shows whether each sample gives what it gave before.
struct BatchChange {
  Model before, after;
  int64_t from = 0, to = 0;
  /// The old size was baked into nodes, which were changed.
  bool changesNodes = false;
};

/// Gives inputs other static sizes. Throws Unsupported where the graph is bound to the old ones.
std::optional<BatchChange> overwriteShapes(Model& model, const std::map<std::string, Shape>& shapes,
                                           const Schemas* schemas);

}  // namespace onnxfold
