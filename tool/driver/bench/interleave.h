#pragma once

#include <functional>
#include <vector>

#include "tool/driver/bench/bench.h"

namespace onnxfold {

struct InterleavedTimes {
  /// Per model: every timed run, and the median of each block of runs. All models have equally many blocks.
  std::vector<std::vector<double>> runsMs, blocksMs;
  bool steady = true;
};

/// Warms up, then interleaves the models' runs, in alternating order. Each function runs one model once and gives its
/// time.
InterleavedTimes timeInterleaved(const std::vector<std::function<double()>>& models, const BenchOptions& options);

}  // namespace onnxfold
