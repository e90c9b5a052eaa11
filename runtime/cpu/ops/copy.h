#pragma once

#include "runtime/exec/backend.h"
#include "runtime/exec/thread_pool.h"

namespace onnxfold::cpu {

/// The kernel of Backend::makeCopy.
std::unique_ptr<Kernel> makeCopyKernel(ThreadPool& pool);

}  // namespace onnxfold::cpu
