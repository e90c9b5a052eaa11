#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"

namespace onnxfold {

/// Runs single nodes for the planner: those that no backend takes, and those that it folds.
class NodeEvaluator {
 public:
  virtual ~NodeEvaluator() = default;
  virtual bool supports(Op op) const = 0;
  /// One datum per input, None where it is missing, and one back per output.
  virtual std::vector<Datum> evaluate(const Node& node, std::span<const Datum> inputs) = 0;
  /// The same for constant inputs. The results may be lazy tensors.
  virtual std::vector<Datum> fold(const Node& node, std::span<const Datum> inputs) const = 0;
};

}  // namespace onnxfold
