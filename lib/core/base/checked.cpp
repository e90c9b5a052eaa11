#include "core/base/checked.h"

namespace onnxfold {

int64_t elementCount(std::span<const int64_t> shape) {
  // Zeros are left out of the product, so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    require(size >= 0, "the shape ", shape, " has a negative dimension");
    empty = empty || size == 0;
    if (size > 0 && __builtin_mul_overflow(count, size, &count)) {
      badInput("the shape ", shape, " is too large: its size overflows 64 bits");
    }
  }
  return empty ? 0 : count;
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace onnxfold
