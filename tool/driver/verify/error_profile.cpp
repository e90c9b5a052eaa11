#include "tool/driver/verify/error_profile.h"

#include <algorithm>

namespace onnxfold {

void ErrorProfile::add(const SharedTensors& shared, const Differences& differences) {
  for (const auto& [slot, difference] : differences) {
    double& error = errors_[shared.all[slot.first].second];
    error = std::max(error, difference.maxRelError);
  }
}

std::vector<LayerError> ErrorProfile::layers() const {
  std::vector<LayerError> layers;
  for (const Node* node : allNodes(second_)) {
    for (size_t i = 0; i < node->outputCount(); ++i) {
      const auto found = errors_.find(&node->output(i));
      if (found == errors_.end()) continue;
      layers.push_back({node->output(i).name(), node->label(), std::string(node->type()), found->second});
    }
  }
  return layers;
}

}  // namespace onnxfold
