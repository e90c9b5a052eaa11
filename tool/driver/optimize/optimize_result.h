#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "passes/engine/journal.h"
#include "tool/driver/bench/bench_result.h"
#include "tool/driver/quantize/quantize_result.h"
#include "tool/driver/verify/verify_result.h"

namespace onnxfold {

struct ModelCounts {
  /// Subgraphs and local functions count; Constant nodes do not.
  size_t nodes = 0;
  uint64_t bytes = 0;
  std::map<std::string, size_t> ops;
  /// Only from `optimize`, and only where all large nodes have known sizes.
  std::optional<double> flops;
};

/// A rewrite that verification found wrong, and that the result does not have.
struct RejectedRewrite {
  std::string pass, rule, key;
  /// The difference that it caused.
  std::string reason;
};

/// A pass that was timed on and off.
struct MeasuredChoice {
  std::string pass;
  double onMs = 0, offMs = 0;
  bool isOn = false;
  /// The measurement overturned the target's preference.
  bool isChanged = false;
};

struct MeasuredChoices {
  std::string backend, sample;
  int threads = 1;
  std::vector<MeasuredChoice> choices;
  /// Passes for which no time was left.
  std::vector<std::string> untimed;
};

struct OptimizeResult {
  std::string input, output;
  ModelCounts before, after;
  /// The shapes of the dynamic inputs at which the FLOPs were counted.
  std::string flopsAt;
  std::optional<MeasuredChoices> measured;
  std::optional<QuantizeResult> quantization;
  /// Empty after a dry run or a failed verification.
  std::vector<std::string> files;
  /// The model, where it was asked for in memory. Empty in the same cases.
  std::string serialized;
  Journal journal;
  /// Before and after, if the option `outline` asks for them.
  std::vector<GraphOutline> graphs;
  VerifyResult verification;
  std::vector<RejectedRewrite> rejected;
  /// Before and after, where that was asked for and could be done.
  std::optional<BenchResult> latency;
  /// Warnings from loading, and advice such as to try --freeze-initializers.
  std::vector<std::string> hints;
  double ms = 0;
};

}  // namespace onnxfold
