#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass removeDeadPass();
Pass removeIdentitiesPass();
Pass foldConstantsPass();
Pass mergeDuplicatesPass();
Pass mergeWeightsPass();

}  // namespace onnxfold
