#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass foldAffinePass();
Pass formGemmPass();
/// It follows the fusions, whose patterns end in the scales that it takes away.
Pass mergeScalesPass();

}  // namespace onnxfold
