#pragma once

#include "core/sym/dim.h"

/// Questions about the form of a Dim.
namespace onnxfold {

/// What a Dim never leaves. Either end may be infinite.
struct Bounds {
  double low = 0, high = 0;
};

Bounds boundsOf(const Dim& dim);
/// The named and fresh symbols that occur in it, each once.
Dims symbolsIn(const Dim& dim);
Dim substitute(const Dim& dim, const Dim& symbol, const Dim& value);
/// Whether `b` is provably 0 wherever `a` is.
bool zeroImpliesZero(const Dim& a, const Dim& b);

inline bool provablyNonNegative(const Dim& dim) { return provablyAtMost(0, dim); }
inline bool provablyPositive(const Dim& dim) { return provablyAtMost(1, dim); }
bool provablyEqual(const Dims& a, const Dims& b);

inline Dims withSize(Dims shape, size_t axis, const Dim& size) {
  shape[axis] = size;
  return shape;
}

}  // namespace onnxfold
