#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/backend/runner.h"

namespace onnxfold {

struct OutputSummary {
  struct Values {
    double min = 0, mean = 0, max = 0;
  };

  /// `type` is "float[1,1000]" or "sequence of 3". `file` is empty if none was written.
  std::string name, type, file;
  /// Of the finite elements, if it has any.
  std::optional<Values> values;
  int64_t nonFinite = 0;
};

struct SampleOutputs {
  std::string label;
  std::vector<OutputSummary> outputs;
  /// The first sample's time includes planning.
  double ms = 0;
  /// In the order of `outputs`. Empty unless they were asked for.
  std::vector<Datum> data;
};

struct RunResult {
  std::string model, backend, device;
  int threads = 1;
  std::vector<SampleOutputs> samples;
  std::vector<Fallback> fallbacks;
  std::vector<std::string> warnings;
};

}  // namespace onnxfold
