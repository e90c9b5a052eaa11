#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass foldPadPass();
Pass explicitPadsPass();

}  // namespace onnxfold
