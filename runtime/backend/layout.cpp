#include "runtime/backend/layout.h"

#include <algorithm>
#include <numeric>

#include "core/base/checked.h"
#include "core/tensor/transform.h"

namespace onnxfold {

Layout Layout::dense(ElementType type, const Shape& shape) { return {type, shape, denseStrides(shape)}; }

Layout Layout::ordered(ElementType type, const Shape& shape, const Ints& order) {
  Layout layout{type, shape, Ints(shape.size())};
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides.at(*axis) = stride;
    stride *= shape[*axis];
  }
  return layout;
}

Layout Layout::channelsLast(ElementType type, const Shape& shape) {
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() >= 3) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return ordered(type, shape, order);
}

bool Layout::matches(const Layout& other) const {
  if (type != other.type || shape != other.shape) return false;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && strides[i] != other.strides[i]) return false;
  }
  return true;
}

Ints Layout::order() const {
  // Axes whose stride says nothing keep their place.
  Ints places;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && strides[i] != 0) places.push_back(static_cast<int64_t>(i));
  }
  Ints sorted = places;
  std::sort(sorted.begin(), sorted.end(),
            [&](int64_t a, int64_t b) { return strides[a] != strides[b] ? strides[a] > strides[b] : a < b; });
  Ints result(shape.size());
  std::iota(result.begin(), result.end(), 0);
  for (size_t i = 0; i < places.size(); ++i) result[places[i]] = sorted[i];
  return result;
}

bool Layout::isDense() const { return matches(ordered(type, shape, order())); }

std::optional<Layout> Layout::reshaped(const Shape& target) const {
  if (elementCount(target) != size()) return std::nullopt;
  if (size() == 0) return dense(type, target);
  Layout result{type, target, Ints(target.size())};
  // From the back: `left` elements, `stride` apart, remain of the source's axes taken so far.
  int64_t left = 1, stride = 1;
  size_t source = shape.size();
  for (size_t axis = target.size(); axis-- > 0;) {
    while (left % target[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != stride * left) return std::nullopt;
      left *= shape[source];
    }
    result.strides[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return result;
}

Layout Layout::broadcastTo(const Shape& target) const {
  Layout result{type, target, Ints(target.size())};
  for (size_t back = 1; back <= std::min(shape.size(), target.size()); ++back) {
    const int64_t size = shape[shape.size() - back];
    if (size == 1) continue;
    // The last guard before a kernel reads past its operand.
    require(size == target[target.size() - back], "the shape ", shape, " does not broadcast to ", target);
    result.strides[target.size() - back] = strides[shape.size() - back];
  }
  return result;
}

int64_t Layout::size() const { return elementCount(shape); }

}  // namespace onnxfold
