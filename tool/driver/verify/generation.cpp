#include "tool/driver/verify/generation.h"

namespace onnxfold {

bool compareGeneration(Comparison& comparison, const KvCache& cache, const Sample& prompt, int steps,
                       bool comparesTensors, VerifyResult& result) {
  Generation tokens;
  Feed first = prompt.feed, second = prompt.feed;
  bool agrees = true;
  for (int step = 1; step <= steps && tokens.agrees(); ++step) {
    const Sample sample{cat("token ", step, " after ", prompt.label), first};
    const std::vector<Datum> expected = comparison.runFirst(sample);
    agrees = agrees && (!comparesTensors || comparison.agrees(sample));
    const Ints wanted = greedyTokens(cache, expected);
    try {
      const std::vector<Datum> actual = comparison.second().run(second, {}, [](Slot, Datum&) {});
      const Ints got = greedyTokens(cache, actual);
      if (step < steps) second = nextStep(cache, std::move(second), actual, got);
      tokens.second.push_back(got);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) throw;
      if (agrees && comparesTensors)
        result.reason = cat("the second model fails on its own cache (", sample.label, "): ", error.what());
      agrees = false;
      tokens.second.emplace_back();
    }
    tokens.first.push_back(wanted);
    if (step < steps) first = nextStep(cache, std::move(first), expected, wanted);
  }
  result.generation = std::move(tokens);
  return agrees;
}

}  // namespace onnxfold
