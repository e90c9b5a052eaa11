#pragma once

#include "runtime/backend/backend.h"

namespace onnxfold {

/// As `allocateHostMemory`, for blocks that live and die together. They lie one after the other in slabs that are
/// large enough for huge pages, and a slab is freed with the last of its blocks.
std::unique_ptr<Memory> allocateHostWeights(size_t bytes);
/// The size of what `allocateHostMemory` gave; 0 for a device's memory.
size_t hostBytesOf(const Memory& memory);

}  // namespace onnxfold
