#pragma once

#include <optional>

#include "core/tensor/datum.h"
#include "tool/driver/verify/verify_result.h"

namespace onnxfold {

class Noise;

/// An element matches if |actual - expected| <= atol + rtol * |expected|.
/// What is not given follows from the element type, and from the scale and the noise of the element's channel.
struct Tolerance {
  bool isSet() const { return rtol || atol; }

  std::optional<double> rtol, atol;
};

/// The relative error that a type's results may have without a look at the noise. 0 for types that must be exact.
double defaultPrecision(ElementType type);

/// How much rounding a comparison allows where the user has set no tolerance.
struct Leeway {
  /// Of the coarsest floating type that went into the tensor; its own type counts in any case.
  double precision = 0;
  /// An inner tensor's small channels count only through what they lead to, so its largest value sets the scale.
  bool isInner = false;
  /// It holds integers, which differ by whole steps or not at all.
  bool isWhole = false;
  /// An integer kernel rounded it, in a way that no noise imitates: a few elements may be off by one.
  bool isRequantized = false;
  /// Null until it is measured.
  const Noise* noise = nullptr;
};

/// `actual`, with each row of its last axis shifted to start where that of `expected` does. Their shapes must be equal.
Tensor withRowsAligned(const Tensor& expected, const Tensor& actual);

/// Kinds, types and shapes must be equal, and NaN and infinity must stand in the same places.
TensorDifference compareData(const std::string& name, const Datum& expected, const Datum& actual,
                             const Tolerance& tolerance, const Leeway& leeway = {});

}  // namespace onnxfold
