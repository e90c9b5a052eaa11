#pragma once

#include "runtime/backend/runner.h"
#include "tool/driver/verify/compare.h"

namespace onnxfold {

/// Values of two models that have one name.
struct SharedTensor {
  bool isCoarserInSecond() const { return defaultPrecision(secondType) > defaultPrecision(firstType); }

  const Value* first = nullptr;
  const Value* second = nullptr;
  /// The coarsest floating type that goes into it in each model; Undefined if none does.
  ElementType firstType = ElementType::Undefined, secondType = ElementType::Undefined;
  /// Where regions are compared, one ends here and the next starts afresh.
  bool endsRegion = true;
};

struct SharedTensors {
  bool isOutput(size_t index) const { return index < outputCount; }
  /// The values of one of the models.
  Operands side(const Value* SharedTensor::* which) const;

  /// Joins the regions before a tensor at all points that the second model has a way around, since its rounding adds
  /// up along that way. Gives whether there were any.
  bool widenRegionOf(size_t index);

  /// The outputs, then inner tensors in the second model's order, those of subgraphs too.
  std::vector<SharedTensor> all;
  size_t outputCount = 0;
};

/// The models' outputs must correspond. Where the inner tensors would take more than `maxBytes` on this feed, it
/// takes evenly spread ones.
SharedTensors findSharedTensors(const Model& first, const Model& second, const Feed& feed, double maxBytes);

}  // namespace onnxfold
