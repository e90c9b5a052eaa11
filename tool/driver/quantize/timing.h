#pragma once

#include "tool/driver/bench/statistics.h"
#include "tool/driver/quantize/quantize.h"

namespace onnxfold::quantize {

/// Times models against the original on ONNX Runtime: on one sample, or for a decoder on the token after it.
class Timer {
 public:
  Timer(const LoadedModel& original, Feed sample, RuntimeOptions runtime);

  /// Also notes in the summary where it timed, and the original's time.
  Speedup compare(const Model& model, QuantizeResult& summary);

 private:
  RuntimeOptions runtime_;
  std::unique_ptr<Runner> original_;
  Feed feed_;
};

}  // namespace onnxfold::quantize
