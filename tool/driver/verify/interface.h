#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// How the second model's inputs and outputs differ from the first one's, one sentence each.
Strings interfaceChanges(const Model& first, const Model& second);

}  // namespace onnxfold
