#include "tool/driver/verify/external_model.h"

#include "tool/driver/verify/random_seeds.h"

namespace onnxfold {
namespace {

RuntimeOptions unoptimized(RuntimeOptions runtime) {
  runtime.onnxRuntimeOptimizes = false;
  return runtime;
}

}  // namespace

ExternalModel::ExternalModel(const Model& model, const std::string& path, const RuntimeOptions& runtime)
    : factory_(model, path, unoptimized(runtime)), isRandom_(drawsRandomNumbers(model)), runner_(factory_.make()) {}

std::vector<Datum> ExternalModel::run(const Feed& feed) {
  // A session's generators go on from run to run, and the two models do not run equally often.
  if (isRandom_) runner_ = factory_.make();
  return runner_->run(feed);
}

}  // namespace onnxfold
