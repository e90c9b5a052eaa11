#pragma once

#include "core/ir/graph.h"

namespace onnxfold {

/// The largest magnitude of an expression over the sizes of the graph that `near` is in. It decides whether arithmetic
/// in a narrow type is exact. An image's sides are taken to stay below 2^21, and any other size below 2^31.
double largestMagnitude(const Dim& size, const Value& near);

/// Whether a float holds the size times the factor exactly, as a Resize's scale needs.
bool scalesExactly(const Dim& size, int64_t factor, const Value& near);

}  // namespace onnxfold
