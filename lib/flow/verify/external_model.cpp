#include "flow/verify/external_model.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/ops/op_info.h"
#include "flow/run/model_contents.h"

namespace onnxfold {
namespace {

void seedRandomNodes(const Graph& graph, uint64_t seed) {
  for (Node* node : allNodes(graph)) {
    if (!hasTrait(*node, kRandom) || node->attributes().has("seed")) continue;
    // The attribute is a float, which holds 24 bits.
    const uint64_t own = hashText(node->output().name(), seed) % (1 << 24);
    if (!node->is(Op::Dropout)) {
      node->attributes().setFloat("seed", static_cast<float>(own));
    } else if (node->inputCount() > 2) {
      node->attributes().setInt("seed", static_cast<int64_t>(own));
    }
  }
}

}  // namespace

ExternalModel::ExternalModel(const Model& model, const std::string& path, RuntimeOptions runtime)
    : model_(model),
      runtime_(std::move(runtime)),
      isRandom_(std::ranges::any_of(everyNode(model), [](const Node* node) { return hasTrait(*node, kRandom); })) {
  runtime_.modelPath = path;
  runtime_.onnxRuntimeOptimizes = false;
  if (isRandom_ || path.empty()) {
    Model copy = model.clone();
    seedRandomNodes(*copy.graph, runtime_.seed);
    for (const Function& function : copy.functions) seedRandomNodes(*function.body, runtime_.seed);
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
