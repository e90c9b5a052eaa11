#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnxfold {

struct LayerPrecision {
  /// "float", "float16", "static int8", "dynamic int8", "8-bit weights" or "4-bit weights".
  std::string node, op, precision;
  int64_t weights = 0;
};

/// A mix of precisions that the search has run.
struct TriedMix {
  size_t loweredLayers = 0;
  double cosine = 0;
  /// Over the original's, where it was timed.
  std::optional<double> latency;
  bool isChosen = false;
};

struct QuantizeResult {
  /// As --precision spells it.
  std::string precision;
  size_t calibrationSamples = 0;
  /// Those that could be lowered, as the chosen mix has them. If none was chosen, as the last one tried has.
  std::vector<LayerPrecision> layers;
  std::vector<TriedMix> mixes;
  /// Empty if nothing was timed.
  std::string timedOn;
  int threads = 1;
  double originalMs = 0;
};

}  // namespace onnxfold
