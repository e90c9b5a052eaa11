#pragma once

#include <functional>
#include <vector>

#include "tool/driver/bench/bench.h"

namespace onnxfold {

struct Turns {
  /// Per model: every timed run, and the median of each turn. All models have equally many turns.
  std::vector<std::vector<double>> runsMs, turnsMs;
  bool steady = true;
};

/// Warms up, then lets the models take turns in alternating order. Each function runs one model once and gives its
/// time.
Turns takeTurns(const std::vector<std::function<double()>>& models, const BenchOptions& options);

}  // namespace onnxfold
