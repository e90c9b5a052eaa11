#pragma once

#include <cstdint>

namespace onnxfold::reference {

/// The index in [0, size) that is nearest to a whole number, which may be huge or NaN.
inline int64_t clampedIndex(double place, int64_t size) {
  return place >= static_cast<double>(size) ? size - 1 : place > 0 ? static_cast<int64_t>(place) : 0;
}

/// Keys' cubic convolution kernel with the coefficient a, at a distance of 0 or more.
inline double cubicWeight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
}

}  // namespace onnxfold::reference
