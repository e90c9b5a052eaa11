#pragma once

#include <optional>

#include "core/tensor/datum.h"
#include "flow/verify/verify_result.h"

namespace onnxfold {

/// An element matches if |actual - expected| <= atol + rtol * |expected|.
/// What is not given follows from the element type and the expected tensor's scale.
struct Tolerance {
  std::optional<double> rtol, atol;
};

/// Kinds, types and shapes must be equal, and NaN and infinity must stand in the same places.
TensorDifference compareData(const std::string& name, const Datum& expected, const Datum& actual,
                             const Tolerance& tolerance);

}  // namespace onnxfold
