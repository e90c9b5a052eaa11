#pragma once

#include "flow/verify/compare.h"

namespace onnxfold {

/// The default for rtol, and for atol as a share of a tensor's largest value. 0 for types that must be exact.
double defaultPrecision(ElementType type);

/// How much rounding a comparison allows where the user has set no tolerance.
struct Leeway {
  /// Of the coarsest floating type that went into the tensor; its own type counts in any case.
  double precision = 0;
  /// The tensor was rounded to integers: a few elements that lay near a half may be off by one.
  bool flippedRoundings = false;
};

TensorDifference measureDifference(const std::string& name, const Datum& expected, const Datum& actual,
                                   const Tolerance& tolerance, const Leeway& leeway);

/// Gathers whether an output varies at all, within a sample or from one to the next.
class Variation {
 public:
  void observe(const Datum& datum);
  bool varies() const { return varies_; }
  bool hasNumbers() const { return first_.has_value(); }

 private:
  void observe(const Tensor& tensor);

  std::optional<double> first_;
  bool varies_ = false;
};

}  // namespace onnxfold
