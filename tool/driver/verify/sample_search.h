#pragma once

#include "tool/driver/run/retries.h"
#include "tool/driver/verify/comparison.h"

namespace onnxfold {

/// Compares two models on generated samples: usual ones first, then ones aimed at what those did not reach.
class SampleSearch {
 public:
  SampleSearch(Comparison& comparison, const SampleGenerator& generator, const VerifyOptions& options,
               VerifyResult& result);

  /// Unsupported, with a reason, where the models differ only in a branch that no input took.
  VerifyStatus run();

 private:
  /// Compares the models on the sample, unless they differ already or the first one does not take it.
  bool compareOn(const SampleStyle& style, bool isAimed, RunOverrides first = {}, RunOverrides second = {});
  bool hasOpenGoal(bool isData);

  void tryUsualSamples();
  void tryCacheStates();
  void trySwitches();
  void tryNamesApart();
  void tryBoundaryValues();
  void tryFloatMasks();
  void tryLongSizes();
  void tryOtherSizes();
  void tryOtherValues();
  VerifyStatus forceBranches();

  Comparison& comparison_;
  const SampleGenerator& generator_;
  const VerifyOptions& options_;
  VerifyResult& result_;
  const Graph& graph_;
  Retries retries_;
  bool differs_ = false;
  /// The accepted usual sample that aimed ones vary, and the attempt after the last usual one.
  SampleStyle base_;
  int nextAttempt_ = 0;
  /// How many samples each way of aiming may try: many for a small model, few for a large one.
  size_t budget_ = 0;
  int64_t usualTrips_ = 0;
  bool usualIsFinite_ = true;
};

}  // namespace onnxfold
