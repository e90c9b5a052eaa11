#pragma once

#include "core/ir/graph.h"

namespace onnxfold {

/// What the operators of ai.onnx.ml were fitted on, for one column of an input. Other values would leave most of
/// their categories and branches untried.
struct FeatureColumn {
  /// No tensor if no encoder reads the column.
  Tensor categories;
  /// Any other value is an error.
  bool isClosed = false;
  std::optional<std::pair<double, double>> range;
};

/// One for each of the `width` places on the input's last axis, or for each key of a map. Empty if nothing is known.
std::vector<FeatureColumn> findFeatureColumns(const Value& input, int64_t width);
/// The keys that a DictVectorizer reads of this map. No tensor if there is none.
Tensor findMapKeys(const Value& input);

}  // namespace onnxfold
