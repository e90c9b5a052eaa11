#pragma once

#include <cstdint>
#include <span>

#include "core/base/error.h"

namespace onnxfold {

inline int64_t checkedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) badInput("a size overflows 64 bits: ", a, " + ", b);
  return sum;
}

inline int64_t checkedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) badInput("a size overflows 64 bits: ", a, " * ", b);
  return product;
}

/// The product of the dimensions. Throws if one is negative or the product overflows.
int64_t elementCount(std::span<const int64_t> shape);

/// For a >= 0 and b > 0.
constexpr int64_t ceilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t roundUp(int64_t a, int64_t multiple) { return ceilDiv(a, multiple) * multiple; }

/// An axis in [-rank, rank) as one in [0, rank). Throws outside that range.
int64_t normalizeAxis(int64_t axis, int64_t rank);

}  // namespace onnxfold
