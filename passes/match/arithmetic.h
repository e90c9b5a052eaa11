#pragma once

#include "passes/match/pattern.h"

/// Exporters order the same arithmetic in many ways. These patterns read it into one form, through values with one use.
namespace onnxfold::pattern {

/// factor * input, from Muls and Divs by single numbers, or from no node at all.
Pattern Scaled(const Pattern& input, const Pattern& factor);
/// scale * input + shift, likewise.
Pattern Linear(const Pattern& input, const Pattern& scale, const Pattern& shift);
/// input * (scale * gate + shift) on floats, wherever in the product the numbers stand.
Pattern Gated(const Pattern& input, const Pattern& gate, const Pattern& scale = 1, const Pattern& shift = 0);
/// With the coefficients of x to the powers 1 to 3. An earlier part of the pattern must have matched x.
Pattern Polynomial(const Pattern& x, const Pattern& first, const Pattern& second = 0, const Pattern& third = 0);

}  // namespace onnxfold::pattern
