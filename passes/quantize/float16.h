#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass float16Pass();

}  // namespace onnxfold
