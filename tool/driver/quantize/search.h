#pragma once

#include "tool/driver/quantize/candidates.h"

namespace onnxfold::quantize {

/// Looks for the fastest mix within the budget. Estimates propose mixes; runs on held-out samples, and where it is
/// possible a stopwatch, decide among them.
class Search {
 public:
  /// `expected` are the original's outputs for the samples, on `runtime`.
  struct HeldOut {
    Samples samples;
    std::vector<std::vector<Datum>> expected;
    RuntimeOptions runtime;
  };

  /// All must outlive it. It notes in the summary what it tries.
  Search(Candidates& candidates, const HeldOut& heldOut, const QuantizeJob& job, QuantizeResult& summary)
      : candidates_(candidates), heldOut_(heldOut), job_(job), summary_(summary) {}

  /// Nothing if none is within the budget, or if `isTimed` and none of those is faster than the original.
  std::optional<Mix> run(bool isTimed);

  /// The mix that came nearest to being chosen, and its accuracy.
  const std::pair<Mix, Accuracy>& nearest() const { return tried_.at(nearest_); }
  /// Each layer's error in this mix.
  std::vector<LayerAccuracy> layersOf(const Mix& mix);

 private:
  /// Gives the index in `tried_`, and in the summary's mixes.
  size_t evaluate(const Mix& mix);
  bool passes(size_t trial) const { return tried_[trial].second.cosine() >= job_.options.minCosine; }
  std::optional<size_t> firstWithinBudget(double caution, bool takesChains);
  void measureLosses();
  std::optional<size_t> fastestByStopwatch();

  Candidates& candidates_;
  const HeldOut& heldOut_;
  const QuantizeJob& job_;
  QuantizeResult& summary_;
  std::vector<std::pair<Mix, Accuracy>> tried_;
  size_t nearest_ = 0;
  /// Of the full mix.
  std::optional<std::vector<LayerAccuracy>> layers_;
};

}  // namespace onnxfold::quantize
