#pragma once

#include "tool/driver/verify/noise_meter.h"

namespace onnxfold {

/// The differences that fail a comparison, first to last. In a model from another tool a name may have new contents,
/// so there a difference must reach an output, or an operator that could hide it from the outputs.
Differences differencesThatCount(const SharedTensors& shared, const Differences& all, const VerifyOptions& options);
/// Those, and then the others that are small enough to be rounding.
Differences differencesToExplain(const SharedTensors& shared, const Differences& all, const VerifyOptions& options);

/// Tells rounding from errors, where two models differ by more than their types' precision.
class RegionComparison {
 public:
  /// The feed only tells how many shared tensors fit into memory.
  RegionComparison(const Model& first, const Model& second, const VerifyOptions& options, const Feed& feed);

  /// Compares each region between shared tensors on its own: the second model goes on with the first one's tensor
  /// wherever the two match, so that no difference can grow and hide a later one.
  Differences compareRegions(const Feed& feed, const RunOverrides& first, const RunOverrides& second);
  /// After that, compares the outputs of the two free runs, at the noise of the whole model.
  std::vector<TensorDifference> compareOutputs(const std::vector<Datum>& expected, const std::vector<Datum>& actual) {
    return meter_.compareOutputs(expected, actual, options_);
  }

  const SharedTensors& shared() const { return shared_; }
  /// Whether the output was all rounding noise in its last region, and so showed nothing.
  bool isAllNoise(size_t output) const { return isAllNoise_[output]; }

 private:
  Differences compareRegionsOnce(const Feed& feed, const Recording& expected, const RunOverrides& second);

  const VerifyOptions& options_;
  SharedTensors shared_;
  NoiseMeter meter_;
  ObservedModel second_;
  std::vector<bool> isAllNoise_;
};

}  // namespace onnxfold
