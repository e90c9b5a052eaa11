#pragma once

#include <functional>

#include "core/ops/op_view.h"

/// Tracks small tensors element by element, which is how sizes flow through an exported graph.
///
/// Sizes are followed through float and int32 only as far as the arithmetic is exact: see size_limits.h.
namespace onnxfold {

/// The shape, if it is static and has at most Facts::kMaxElements elements.
std::optional<Shape> trackableShape(const Facts& facts);

/// Fills in the elements of an output whose shape is set. `source` turns an index of the output, in place, into
/// the index of `input` that it is a copy of.
void moveElements(const Facts& input, Facts& output, const std::function<void(Ints& index)>& source);
/// The same for an input that broadcasts to the output.
void broadcastElements(const Facts& input, Facts& output);
/// Fills in the elements of an elementwise operator's output, whose type and shape are set.
void computeElements(const OpView& view, Facts& output);

}  // namespace onnxfold
