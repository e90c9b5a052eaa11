#pragma once

#include "runtime/exec/backend.h"

namespace onnxfold {

/// The size of what `allocateHostMemory` gave; 0 for a device's memory.
size_t hostBytesOf(const Memory& memory);

}  // namespace onnxfold
