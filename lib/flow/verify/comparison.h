#pragma once

#include "flow/verify/measure.h"
#include "flow/verify/shared_tensors.h"
#include "flow/verify/verify.h"

namespace onnxfold {

struct Subject {
  const Model& model;
  std::string path;
};

/// Two models with equal interfaces, compared sample by sample into one result.
class Comparison {
 public:
  Comparison(const Subject& first, const Subject& second, const TapChoice& taps, const VerifyOptions& options,
             VerifyResult& result);

  /// The first model's outputs and shared tensors. Throws BadInput if it does not take the sample.
  std::vector<Datum> runFirst(const Sample& sample) { return firstRunner_->run(sample.feed); }
  /// Runs the second model. False, with the result filled in, if it differs.
  bool agrees(const Sample& sample, const std::vector<Datum>& expected);
  /// Why the samples so far prove nothing; empty if they do.
  std::string whyVacuous() const;

 private:
  std::unique_ptr<Runner> runnerFor(const Model& model, const std::string& path) const;
  const Tolerance& toleranceOf(size_t index) const;
  TensorDifference measure(size_t index, const Datum& expected, const Datum& actual, Leeway leeway) const;
  std::optional<size_t> firstThatCounts(const std::vector<TensorDifference>& differences) const;
  std::optional<size_t> firstLocalDifference(const Sample& sample, const std::vector<Datum>& expected,
                                             std::vector<TensorDifference>& differences) const;
  bool mayBeRounding(size_t index, const std::vector<TensorDifference>& differences) const;
  void noteOutputs(const std::vector<Datum>& expected, const std::vector<TensorDifference>& differences);

  Subject first_, second_;
  const VerifyOptions& options_;
  VerifyResult& result_;
  /// The outputs, then the inner tensors: the order in which a runner gives them.
  std::vector<SharedTensor> tensors_;
  size_t outputCount_;
  std::vector<double> precisions_;
  /// Only small regions can tell rounding from a small error.
  bool excusesRounding_;
  std::unique_ptr<Runner> firstRunner_, secondRunner_;
  std::vector<Variation> variations_;
};

}  // namespace onnxfold
