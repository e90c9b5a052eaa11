#pragma once

#include "tests/random/trial.h"

/// ONNX Runtime as the witness of rewriting. It shares no code and no reading of the spec with the rules.
namespace onnxfold::test {

struct Testimony {
  void add(const Testimony& other);

  /// Runs in which a rewritten model was compared, and those of them that had an empty input.
  int64_t runs = 0, emptyRuns = 0;
  /// Empty if all is well.
  std::string failure;
};

/// Optimizes the model for each target without verifying, and runs the original and each result on the feeds that the
/// original takes. A result must load, run, and give the same wherever the original's outputs are finite.
Testimony askOnnxRuntime(const Trial& trial);

/// An attention layer as exporters write it. Its feeds have padded and fully masked rows, an empty cache and an empty
/// batch. The inputs of the cache start with "past".
Trial attentionTrial(Random& random);

}  // namespace onnxfold::test
