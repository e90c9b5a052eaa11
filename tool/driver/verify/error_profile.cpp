#include "tool/driver/verify/error_profile.h"

#include <algorithm>

namespace onnxfold {

void ErrorProfile::add(const SharedTensors& shared, const Differences& differences,
                       std::optional<double> LayerError::* kind) {
  for (const auto& [slot, difference] : differences) {
    std::optional<double>& error = errors_[shared.all[slot.first].second].*kind;
    error = std::max(error.value_or(0), difference.maxRelError);
  }
}

std::vector<LayerError> ErrorProfile::layers() const {
  std::vector<LayerError> layers;
  for (const Node* node : allNodes(second_)) {
    for (size_t i = 0; i < node->outputCount(); ++i) {
      const auto found = errors_.find(&node->output(i));
      if (found == errors_.end()) continue;
      layers.push_back({node->output(i).name(), node->label(), std::string(node->type()), found->second.soFar,
                        found->second.byRegion});
    }
  }
  return layers;
}

}  // namespace onnxfold
