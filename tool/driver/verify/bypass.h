#pragma once

#include <optional>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

/// Two models without the nodes that cannot run. Those nodes' inputs have become outputs, and both models have the
/// same stand-ins for their results. So all around them is compared, and they themselves are shown to be unchanged.
struct Bypass {
  Model first, second;
  /// Each once.
  Strings operators;
  /// Set if the second model's nodes are not those of the first.
  std::string difference;
};

/// Nothing if all nodes can run. Throws Unsupported if the rest cannot be compared either. Both models need facts.
std::optional<Bypass> bypassUnsupported(const Model& first, const Model& second, const Schemas* schemas);

}  // namespace onnxfold
