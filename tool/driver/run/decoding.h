#pragma once

#include "tool/driver/run/kv_cache.h"

namespace onnxfold {

/// Throws BadInput unless the model can generate tokens.
void requireDecoder(const KvCache& cache);

/// One sequence that a decoder continues with greedy tokens. Whoever runs the model hands it the outputs.
class Decoding {
 public:
  /// Throws as `requireDecoder` does.
  Decoding(KvCache cache, Feed prompt);

  /// The inputs of the next step: at first the prompt.
  const Feed& feed();
  /// Takes the outputs of that step. Gives the token that they pick for each row of the batch.
  const Ints& take(std::vector<Datum> outputs);
  const Ints& step(Runner& runner) { return take(runner.run(feed())); }

 private:
  KvCache cache_;
  Feed feed_;
  /// Until they go into the feed. That may fail, so it waits until another step is asked for.
  std::vector<Datum> outputs_;
  Ints tokens_;
};

}  // namespace onnxfold
