#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/ir/model.h"

namespace onnxfold {

/// What a model says about itself. The IR carries it in `Model::opaque`.
struct ModelInfo {
  std::string producerName, producerVersion;
  /// Keys and values, in file order.
  std::vector<std::pair<std::string, std::string>> metadata;

  bool operator==(const ModelInfo&) const = default;
};

ModelInfo readModelInfo(const Model& model);

}  // namespace onnxfold
