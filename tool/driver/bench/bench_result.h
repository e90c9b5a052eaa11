#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/backend/runner.h"
#include "tool/driver/bench/statistics.h"
#include "tool/driver/outline/graph_outline.h"

namespace onnxfold {

/// Whether the kernels that were timed gave the right outputs.
struct OutputCheck {
  enum class Status { Passed, Failed, Skipped };

  Status status = Status::Skipped;
  /// What they were compared with.
  std::string reference;
  /// What differs, or why nothing was compared.
  std::string detail;
  double maxRelError = 0;
};

struct ModelTiming {
  std::string path;
  /// Every timed run, in order.
  std::vector<double> runsMs;
  double medianMs = 0, p90Ms = 0, minMs = 0;
  /// Planning and packing: the time to the first result, less that of one run.
  double prepareMs = 0;
  /// With --generate: the median time of a token after the prompt.
  std::optional<double> tokenMs;
  uint64_t peakBytes = 0;
  /// Empty unless a profile was asked for.
  std::vector<StepProfile> steps;
  /// In the second model: for each step, the name of the first model's step that it stands for, or else its own.
  std::vector<std::string> origins;
  std::vector<Fallback> fallbacks;
  OutputCheck outputs;
};

/// One or two models on one runtime.
struct Measurement {
  std::string backend, device;
  int threads = 1;
  std::vector<ModelTiming> models;
  /// Of the second model over the first.
  std::optional<Speedup> speedup;
  /// False if time ran out before the figure settled.
  bool steady = true;
  /// What this machine reaches with these threads. Measured only for a profile; 0 if unknown.
  double peakGflops = 0, peakGigabytesPerSecond = 0;
};

struct BenchResult {
  /// One that our own kernels got wrong, or null. ONNX Runtime's optimizations are not ours to answer for.
  const ModelTiming* wrongModel() const {
    for (const ModelTiming& model : measurements.front().models) {
      if (model.outputs.status == OutputCheck::Status::Failed && measurements.front().backend != "onnxruntime")
        return &model;
    }
    return nullptr;
  }

  std::string cpu;
  /// The inputs, with their shapes.
  std::string sample;
  /// The backend that was asked for, then ONNX Runtime if it was found.
  std::vector<Measurement> measurements;
  std::vector<std::string> notes;
  /// The budget in percent, and whether the first measurement is significantly above it.
  std::optional<double> maxSlowdown;
  bool overBudget = false;
  /// From loading the models.
  std::vector<std::string> warnings;
  /// One for each model, if the option `outline` asks for them.
  std::vector<GraphOutline> graphs;
};

}  // namespace onnxfold
