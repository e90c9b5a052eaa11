#pragma once

#include "io/onnx/model_file.h"
#include "runtime/backend/runner.h"

namespace onnxfold {

/// A model on ONNX Runtime, without that one's optimizations. Random operators with a seed draw the same numbers in
/// every run.
class ExternalModel {
 public:
  /// `path` is empty if no file holds the model.
  ExternalModel(const Model& model, const std::string& path, RuntimeOptions runtime);

  std::vector<Datum> run(const Feed& feed);
  std::string device() const { return runner_->device(); }

 private:
  const Model& model_;
  RuntimeOptions runtime_;
  bool isRandom_ = false;
  std::unique_ptr<StagedModel> staged_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace onnxfold
