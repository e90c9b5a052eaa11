#pragma once

#include <atomic>

namespace onnxfold::tool {

/// Whether operator new takes its small blocks from mimalloc. Set once, before the command runs. Some OpenCL drivers
/// load their parts with RTLD_DEEPBIND, and those hand any block to free(), so a command that opens one leaves it off.
inline constinit std::atomic<bool> usesMimalloc = false;

}  // namespace onnxfold::tool
