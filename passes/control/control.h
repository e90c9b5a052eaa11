#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass inlineFunctionsPass();
Pass simplifyControlFlowPass();
Pass unrollLoopsPass();

}  // namespace onnxfold
