#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass simplifyQuantizationPass();

}  // namespace onnxfold
