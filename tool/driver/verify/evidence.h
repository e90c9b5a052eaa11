#pragma once

#include "tool/driver/verify/magnitude.h"
#include "tool/driver/verify/noise_meter.h"

namespace onnxfold {

/// What the samples on which two models agreed have shown of their outputs and inner tensors.
class Evidence {
 public:
  /// Outputs from `ownOutputs` on are not the user's, but were added to see around a bypassed operator.
  Evidence(const Model& first, const Model& second, size_t ownOutputs);

  void addOutput(size_t index, const Datum& expected) { outputs_[index].variation.observe(expected); }
  /// A tensor of the second model that the first one has too, with its contents there.
  void addInner(const Value& value, const Datum& expected);
  void addInnerMatches(const SharedTensors& shared, const Differences& differences);
  /// The outputs differ by more than their type's precision, from this tensor on, but only by rounding.
  void addDrift(const std::string& start);

  bool hasDiffered(const Value* inner) const { return differing_.contains(inner); }
  /// Whether an output that hangs on data has not varied yet.
  bool lacksVariation() const;
  /// Adds notes, counts and caveats. Gives why the result shows too little to pass, or nothing.
  /// A sample that the user chose need not make every output vary.
  std::string conclude(bool userChoseSamples, VerifyResult& result) const;

 private:
  struct Output {
    Variation variation;
    bool isData = false, isRanking = false;
  };

  bool isShown(const Output& output) const;

  const Graph &first_, &second_;
  std::vector<Output> outputs_;
  size_t ownOutputs_;
  ValueSet masked_, matching_, differing_;
  /// Something that goes into a final ArgMax or the like has varied, though that may pick one class every time.
  bool rankedVaries_ = false;
  std::string driftStart_;
};

}  // namespace onnxfold
