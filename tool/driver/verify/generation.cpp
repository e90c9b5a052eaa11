#include "tool/driver/verify/generation.h"

namespace onnxfold {

bool compareGeneration(Comparison& comparison, const KvCache& cache, const Sample& prompt, int steps,
                       bool comparesTensors, VerifyResult& result) {
  Generation tokens;
  Decoding first(cache, prompt.feed), second(cache, prompt.feed);
  bool agrees = true;
  for (int step = 1; step <= steps && tokens.agrees(); ++step) {
    const Sample sample{cat("token ", step, " after ", prompt.label), first.feed()};
    std::vector<Datum> expected = comparison.runFirst(sample);
    agrees = agrees && (!comparesTensors || comparison.agrees(sample));
    tokens.first.push_back(first.take(std::move(expected)));
    try {
      tokens.second.push_back(second.take(comparison.second().run(second.feed(), {}, [](Slot, Datum&) {})));
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) throw;
      if (agrees && comparesTensors)
        result.reason = cat("the second model fails on its own cache (", sample.label, "): ", error.what());
      agrees = false;
      tokens.second.emplace_back();
    }
  }
  result.generation = std::move(tokens);
  return agrees;
}

}  // namespace onnxfold
