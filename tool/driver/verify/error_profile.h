#pragma once

#include <unordered_map>

#include "tool/driver/verify/noise_meter.h"

namespace onnxfold {

/// Gathers the error of each compared tensor over the samples.
class ErrorProfile {
 public:
  explicit ErrorProfile(const Graph& second) : second_(second) {}

  void add(const SharedTensors& shared, const Differences& differences);
  std::vector<LayerError> layers() const;

 private:
  const Graph& second_;
  std::unordered_map<const Value*, double> errors_;
};

}  // namespace onnxfold
