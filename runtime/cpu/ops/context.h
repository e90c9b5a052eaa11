#pragma once

#include <algorithm>

#include "runtime/backend/backend.h"
#include "runtime/backend/thread_pool.h"
#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

/// What every kernel of one CPU backend shares. Kernels keep a copy.
struct CpuContext {
  /// Into how many tasks to split work that takes one core about `nanoseconds`.
  int64_t tasksFor(double nanoseconds) const {
    constexpr double kShortestTask = 2500;
    constexpr double kTasksPerThread = 4;
    if (pool.threads() == 1) return 1;
    return static_cast<int64_t>(std::clamp(nanoseconds / kShortestTask, 1.0, kTasksPerThread * pool.threads()));
  }

  ThreadPool& pool;
  Isa isa;
  /// As in RuntimeOptions.
  bool shortLived;
};

/// One way to run some operators. Of several for one operator, the first that takes the node lowers it.
struct CpuOperator {
  std::vector<Op> ops;
  /// As in Backend.
  std::string (*validate)(const Node& node);
  Step (*lower)(const Node& node, const Lowering& lowering, const CpuContext& context);
};

}  // namespace onnxfold::cpu
