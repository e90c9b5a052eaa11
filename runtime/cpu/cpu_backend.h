#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/backend/backend.h"
#include "runtime/backend/runner.h"
#include "runtime/backend/thread_pool.h"

namespace onnxfold {

/// Throws BadInput for an unknown `options.isa`. The pool outlives the backend.
std::unique_ptr<Backend> makeCpuBackend(const RuntimeOptions& options, ThreadPool& pool);

/// Whether the backend has a tuned kernel for some form of the operator.
bool hasCpuKernel(Op op);
/// The instruction sets that this build has and this CPU runs, widest first, as --isa takes them.
std::vector<std::string> cpuInstructionSets();
/// One core's rate of fused multiply-adds in GFLOP/s, measured now.
double measureCpuPeak(const std::string& isa);

}  // namespace onnxfold
