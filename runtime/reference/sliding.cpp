#include "runtime/reference/sliding.h"

#include <algorithm>

namespace onnxfold::reference {
namespace {

/// No sum or product of the arithmetic below overflows with sizes up to this.
constexpr int64_t kLargest = int64_t{1} << 31;

void checkWindow(const Shape& sizes, const Window& window) {
  for (const Ints* list :
       {&window.kernel, &window.strides, &window.dilations, &window.padsBegin, &window.padsEnd, &sizes}) {
    require(list->size() == sizes.size(), "a window of the size ", window.kernel, " does not fit the spatial axes ",
            sizes);
    for (const int64_t number : *list) {
      if (number <= -kLargest || number >= kLargest)
        unsupported("the size ", number, " is too large for a sliding window");
    }
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    require(window.kernel[axis] > 0 && window.strides[axis] > 0 && window.dilations[axis] > 0,
            "kernel sizes, strides and dilations must be positive");
  }
}

int64_t extentOf(const Window& window, size_t axis) { return (window.kernel[axis] - 1) * window.dilations[axis] + 1; }

bool padsToSame(const Window& window) {
  return window.autoPad == AutoPad::SameUpper || window.autoPad == AutoPad::SameLower;
}

/// SAME_UPPER puts the odd element at the end.
void sharePadding(Window& window, size_t axis, int64_t total) {
  const int64_t half = total >> 1;
  window.padsBegin[axis] = window.autoPad == AutoPad::SameUpper ? half : total - half;
  window.padsEnd[axis] = total - window.padsBegin[axis];
}

int64_t countPositions(Window& window, size_t axis, int64_t size) {
  const int64_t stride = window.strides[axis], extent = extentOf(window, axis);
  if (padsToSame(window)) {
    const int64_t count = ceilDiv(size, stride);
    sharePadding(window, axis, std::max<int64_t>((count - 1) * stride + extent - size, 0));
    return count;
  }
  if (window.autoPad == AutoPad::Valid) sharePadding(window, axis, 0);
  const int64_t room = size + window.padsBegin[axis] + window.padsEnd[axis] - extent + stride;
  require(room >= 0, "a window that spans ", extent, " does not fit a size of ", size);
  if (!window.ceilMode) return room / stride;
  const int64_t count = ceilDiv(room, stride);
  return count > 0 && (count - 1) * stride >= size + window.padsBegin[axis] ? count - 1 : count;
}

}  // namespace

Sliding Sliding::over(const Shape& image, const Window& window) {
  checkWindow(image, window);
  Sliding result{image, {}, window};
  for (size_t axis = 0; axis < image.size(); ++axis)
    result.positions.push_back(countPositions(result.window, axis, image[axis]));
  return result;
}

Sliding Sliding::transposed(const Shape& positions, const Window& window, const Ints& outputPadding,
                            const Ints& outputShape) {
  checkWindow(positions, window);
  if (!outputPadding.empty()) checkWindow(outputPadding, window);
  if (!outputShape.empty()) checkWindow(outputShape, window);
  Sliding result{{}, positions, window};
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t full = checkedAdd((positions[axis] - 1) * stride,
                                    extentOf(window, axis) + (outputPadding.empty() ? 0 : outputPadding[axis]));
    if (!outputShape.empty() || padsToSame(window)) {
      const int64_t size = outputShape.empty() ? std::min(positions[axis] * stride, full) : outputShape[axis];
      // An output that is larger than the windows reach grows at its end.
      sharePadding(result.window, axis, std::max<int64_t>(full - size, 0));
      result.image.push_back(size);
    } else {
      if (window.autoPad == AutoPad::Valid) sharePadding(result.window, axis, 0);
      result.image.push_back(full - result.window.padsBegin[axis] - result.window.padsEnd[axis]);
    }
  }
  return result;
}

Taps::Taps(const Sliding& sliding, int64_t channels)
    : sliding_(sliding),
      perWindow_(elementCount(sliding.window.kernel)),
      total_(elementCount(sliding.positions)),
      capacity_(std::min(
          total_, std::clamp<int64_t>((1 << 16) / checkedMul(perWindow_, std::max<int64_t>(channels, 1)), 16, 248))),
      position_(sliding.positions.size()),
      strides_(stridesOf(sliding.image)),
      pixels_(Integers::filled({perWindow_, capacity_})) {}

int64_t Taps::pixelAt(const int64_t* corner, const Ints& tap) const {
  int64_t pixel = 0;
  bool inside = true;
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    const int64_t place = corner[axis] + tap[axis] * sliding_.window.dilations[axis], size = sliding_.image[axis];
    if (place >= size + sliding_.window.padsEnd[axis]) return kBeyond;
    inside = inside && place >= 0 && place < size;
    if (inside) pixel += place * strides_[axis];
  }
  return inside ? pixel : kPadding;
}

bool Taps::next() {
  first_ += count_;
  count_ = std::min(capacity_, total_ - first_);
  if (count_ == 0) return false;
  const Window& window = sliding_.window;
  const size_t rank = position_.size();
  corners_.clear();
  for (int64_t i = 0; i < count_; ++i, nextIndex(position_, sliding_.positions)) {
    for (size_t axis = 0; axis < rank; ++axis)
      corners_.push_back(position_[axis] * window.strides[axis] - window.padsBegin[axis]);
  }
  Ints tap(rank);
  int64_t* pixel = pixels_.data();
  do {
    for (int64_t i = 0; i < count_; ++i) *pixel++ = pixelAt(corners_.data() + i * rank, tap);
  } while (nextIndex(tap, window.kernel));
  return true;
}

}  // namespace onnxfold::reference
