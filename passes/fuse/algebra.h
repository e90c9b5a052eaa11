#pragma once

#include <array>

#include "passes/match/values.h"

/// Exporters order the same arithmetic in many ways. These read it into one form, through values with one use.
namespace onnxfold::fuse {

/// coefficient * factors[0] * factors[1] * …, from Muls and Divs by a number.
struct Product {
  static Product of(const Node& root);

  double coefficient = 1;
  Operands factors;
};

/// scale * input + shift, from arithmetic with single numbers.
struct Linear {
  static Linear of(const Value& value);
  /// Of the node's result, however many uses that has.
  static Linear of(const Node& root);

  const Value* input = nullptr;
  double scale = 1, shift = 0;
};

/// The coefficients of x to the powers 0 to 3.
using Cubic = std::array<double, 4>;
std::optional<Cubic> asCubic(const Value& value, const Value& x);
bool hasCoefficients(const std::optional<Cubic>& cubic, const Cubic& wanted, ElementType type);

}  // namespace onnxfold::fuse
