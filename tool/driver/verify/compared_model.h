#pragma once

#include "tool/driver/verify/external_model.h"
#include "tool/driver/verify/observed_model.h"

namespace onnxfold {

struct Subject {
  const Model& model;
  /// Empty if no file holds the model as it is.
  std::string path;
};

/// One of the two models of a comparison, on the backend that was asked for. ONNX Runtime shows only outputs, so
/// beside it the project's own runtime follows the branches and thresholds, as long as it can run the model.
class ComparedModel {
 public:
  ComparedModel(const Subject& subject, const Model& other, const RuntimeOptions& runtime)
      : subject_(subject),
        runtime_(runtime),
        coverage_(subject.model, other),
        matchedIfs_(matchIfs(subject.model, other)) {}

  /// Comes before the first run.
  void watch(Operands values);
  /// Gives the outputs. `visit` is shown the inner tensors.
  std::vector<Datum> run(const Feed& feed, const RunOverrides& overrides, const ObservedModel::Visit& visit);

  const Model& model() const { return subject_.model; }
  Coverage& coverage() { return coverage_; }
  /// The other model's If that stands for this one, or null.
  const Node* counterpartOf(const Node& node) const {
    return matchedIfs_.contains(&node) ? matchedIfs_.at(&node) : nullptr;
  }
  /// Null if the own runtime had to give up.
  const ObservedModel* observed() const { return own_.get(); }
  std::string device() const { return external_ ? external_->device() : own_->runner().device(); }

 private:
  Subject subject_;
  RuntimeOptions runtime_;
  Coverage coverage_;
  std::unordered_map<const Node*, const Node*> matchedIfs_;
  std::unique_ptr<ObservedModel> own_;
  std::unique_ptr<ExternalModel> external_;
};

}  // namespace onnxfold
