#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass mergeTransposesPass();
Pass pushTransposesPass();
Pass convWindowsPass();
/// It runs last, since it hides the form in which attention is fused.
Pass mergeHeadsPass();
Pass mergeRowMovesPass();

}  // namespace onnxfold
