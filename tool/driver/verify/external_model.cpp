#include "tool/driver/verify/external_model.h"

#include "runtime/session/session.h"
#include "tool/driver/verify/random_seeds.h"

namespace onnxfold {

ExternalModel::ExternalModel(const Model& model, const std::string& path, RuntimeOptions runtime)
    : model_(model), runtime_(std::move(runtime)), isRandom_(drawsRandomNumbers(model)) {
  runtime_.modelPath = path;
  runtime_.onnxRuntimeOptimizes = false;
  if (path.empty()) {
    Model copy = model.clone();
    staged_ = std::make_unique<StagedModel>(copy, std::filesystem::temp_directory_path() / "onnxfold-verify.onnx",
                                            SaveOptions());
    runtime_.modelPath = staged_->loadBack().path.string();
  }
  runner_ = makeRunner(model_, runtime_);
}

std::vector<Datum> ExternalModel::run(const Feed& feed) {
  // A session's generators go on from run to run, and the two models do not run equally often.
  if (isRandom_) runner_ = makeRunner(model_, runtime_);
  return runner_->run(feed);
}

}  // namespace onnxfold
