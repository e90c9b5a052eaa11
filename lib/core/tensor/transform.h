#pragma once

#include "core/tensor/tensor.h"

/// Weight arithmetic. Each result is a lazy tensor, so large ones cost nothing until they are read.
namespace onnxfold {

/// Row-major strides, in elements.
Ints denseStrides(const Shape& shape);

/// Copies elements of `elementSize` bytes between two strided arrays of one shape. Strides count elements.
void copyStrided(const Shape& shape, size_t elementSize, const std::byte* from, const Ints& fromStrides, std::byte* to,
                 const Ints& toStrides);

/// Axis i of the result is axis perm[i] of the source. These three take types of whole bytes.
Tensor transposed(const Tensor& source, const Ints& perm);
Tensor concatenated(const std::vector<Tensor>& parts, int64_t axis);
Tensor sliced(const Tensor& source, int64_t axis, int64_t start, int64_t count);
/// The product with `factors`, which broadcast to the source's shape, rounded once to the source's floating type.
Tensor scaled(const Tensor& source, const Tensor& factors);
/// To another real type, as a Cast does it.
Tensor converted(const Tensor& source, ElementType type);

}  // namespace onnxfold
