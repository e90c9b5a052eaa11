#pragma once

#include "core/ir/model.h"
#include "passes/engine/change.h"

namespace onnxfold {

/// Limits the bytes that all rewrites together add to the model's constants.
class GrowthBudget {
 public:
  /// `perConstant` is the limit on one folded constant.
  GrowthBudget(const Model& model, uint64_t perConstant);

  /// Counts the constants anew, since only changes that add some are followed.
  void recount();
  /// Books the change's constants. False, and nothing is booked, if they pass the limit.
  bool take(const Change& change);

 private:
  const Model& model_;
  double limit_, bytes_ = 0;
};

}  // namespace onnxfold
