#pragma once

#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

/// A model and a pinned or cut copy of it, brought to one interface.
struct CommonPart {
  Model first, second;
  /// What was left out of the comparison, one clause each.
  Strings limits;
  /// One model is cut, but at no inner tensor.
  bool onlyLacksOutputs = false;
};

/// Nothing unless pinning and cutting one of the models explains all that differs between their interfaces.
/// Both models need facts, and the results have them.
std::optional<CommonPart> findCommonPart(const Model& first, const Model& second, const Schemas* schemas);

}  // namespace onnxfold
