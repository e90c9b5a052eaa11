#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass foldPadPass();

}  // namespace onnxfold
