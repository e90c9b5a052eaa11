#pragma once

#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

/// Makes every float16 tensor float. Throws Unsupported for a node that is bound to float16. The model needs its facts.
void widenFloat16(Model& model, const Schemas* schemas);

}  // namespace onnxfold
