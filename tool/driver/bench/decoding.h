#pragma once

#include "tool/driver/run/kv_cache.h"

namespace onnxfold {

/// One sequence that a decoder continues with greedy tokens.
class Decoding {
 public:
  /// Runs the prompt. The model needs its facts. Throws BadInput if it is no decoder.
  Decoding(const Model& model, Runner& runner, Feed prompt);

  /// Runs the next token, and gives its milliseconds.
  double step();
  /// The same, timed step by step.
  std::vector<StepProfile> profile();
  /// For the next token.
  Feed nextFeed() const { return nextStep(cache_, feed_, outputs_, greedyTokens(cache_, outputs_)); }

 private:
  KvCache cache_;
  Runner& runner_;
  Feed feed_;
  std::vector<Datum> outputs_;
};

}  // namespace onnxfold
