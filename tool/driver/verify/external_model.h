#pragma once

#include "tool/driver/run/open_model.h"

namespace onnxfold {

/// A model on ONNX Runtime, without that one's optimizations. Random operators with a seed draw the same numbers in
/// every run.
class ExternalModel {
 public:
  /// `path` is empty if no file holds the model.
  ExternalModel(const Model& model, const std::string& path, const RuntimeOptions& runtime);

  std::vector<Datum> run(const Feed& feed);
  std::string device() const { return runner_->device(); }

 private:
  RunnerFactory factory_;
  bool isRandom_ = false;
  std::unique_ptr<Runner> runner_;
};

}  // namespace onnxfold
