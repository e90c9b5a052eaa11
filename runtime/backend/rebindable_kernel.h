#pragma once

#include "runtime/backend/backend.h"

namespace onnxfold {

/// A kernel that may be prepared again, with operands of the same layouts in other memory. One plan can then serve
/// the KV caches of many layers.
class RebindableKernel : public Kernel {};

}  // namespace onnxfold
