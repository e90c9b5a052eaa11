#pragma once

#include "tool/driver/verify/compared_model.h"
#include "tool/driver/verify/error_profile.h"
#include "tool/driver/verify/evidence.h"
#include "tool/driver/verify/region_comparison.h"

namespace onnxfold {

/// Two models with equal interfaces, compared sample by sample into one result.
class Comparison {
 public:
  Comparison(const Subject& first, const Subject& second, size_t ownOutputs, const VerifyOptions& options,
             VerifyResult& result);

  /// Gives the first model's outputs. Throws BadInput if it does not take the sample.
  const std::vector<Datum>& runFirst(const Sample& sample, RunOverrides overrides = {});
  /// Runs the second model on the sample that the first one ran last. False, with the result filled in, if it differs.
  /// It throws if that takes over `spareBytes` more memory.
  bool agrees(const Sample& sample, const RunOverrides& overrides = {}, uint64_t spareBytes = UINT64_MAX);

  ComparedModel& first() { return first_; }
  ComparedModel& second() { return second_; }
  /// Those whose operands have matched so far.
  std::vector<const Node*> movedThresholds() const;
  const Evidence& evidence() const { return evidence_; }
  const ErrorProfile& errorProfile() const { return errorProfile_; }

 private:
  struct Findings;

  void compareByRegion(const Sample& sample, const RunOverrides& overrides, const std::vector<Datum>& actual,
                       Findings& findings);
  void accept(const Findings& findings, const Differences& free, bool isNatural);
  void blame(const Sample& sample, const SharedTensor& tensor, const TensorDifference& difference);

  const VerifyOptions& options_;
  VerifyResult& result_;
  ComparedModel first_, second_;
  Evidence evidence_;
  ErrorProfile errorProfile_;
  std::vector<const Node*> moved_;
  /// Keeping every inner tensor costs more than running the model, so only a comparison by region does that.
  std::optional<SharedTensors> shared_;
  std::optional<RegionComparison> byRegion_;
  /// Of the first model's last run.
  RunOverrides overrides_;
  std::vector<Datum> outputs_;
  Recording inner_;
};

}  // namespace onnxfold
