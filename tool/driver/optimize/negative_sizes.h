#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// Some exporters declare a size that they do not know as -1. ONNX's strict checker takes that for a number, and
/// refuses the model once rewriting lets it infer another one.
class NegativeSizes {
 public:
  explicit NegativeSizes(const Model& original);

  /// Makes the checker accept the rewritten model again, if it accepted the original. The interface stays.
  void reconcile(Model& rewritten) const;

 private:
  /// Only if one of its outputs declares such a size.
  std::optional<Model> original_;
};

}  // namespace onnxfold
