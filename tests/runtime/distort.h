#pragma once

#include "core/base/random.h"
#include "core/tensor/tensor.h"

namespace onnxfold {

ElementType anyType(Random& random);
/// Some of the tensor's elements, if the type is its own, and else extreme ones.
Tensor refilled(const Tensor& tensor, ElementType type, const Shape& shape, Random& random);
/// The same with extreme elements, or with another shape or type.
Tensor distort(const Tensor& tensor, Random& random);

}  // namespace onnxfold
