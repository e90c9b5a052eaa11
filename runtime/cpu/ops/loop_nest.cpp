#include "runtime/cpu/ops/loop_nest.h"

namespace onnxfold::cpu {
namespace {

bool continues(const LoopNest::Axis& outer, const LoopNest::Axis& inner) {
  for (size_t i = 0; i < outer.strides.size(); ++i) {
    if (outer.strides[i] != inner.strides[i] * inner.size) return false;
  }
  return true;
}

}  // namespace

LoopNest::LoopNest(const Shape& shape, const Ints& order, const std::vector<Ints>& strides) {
  for (int64_t index : order) {
    if (shape[index] == 1) continue;
    Axis axis{shape[index]};
    for (size_t i = 0; i < strides.size(); ++i) axis.strides.at(i) = strides[i][index];
    if (!axes.empty() && continues(axes.back(), axis)) axis.size *= takeInnermost().size;
    axes.push_back(axis);
  }
}

int64_t LoopNest::size() const {
  int64_t product = 1;
  for (const Axis& axis : axes) product *= axis.size;
  return product;
}

LoopNest::Axis LoopNest::takeInnermost() {
  if (axes.empty()) return {};
  const Axis axis = axes.back();
  axes.pop_back();
  return axis;
}

LoopNest::Offsets LoopNest::offsetsAt(int64_t index) const {
  Offsets offsets{};
  for (size_t a = axes.size(); a-- > 0;) {
    int64_t position = index;
    if (a > 0) {
      position = index % axes[a].size;
      index /= axes[a].size;
    }
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += position * axes[a].strides[i];
  }
  return offsets;
}

Ints axisRange(int64_t first, int64_t end) {
  Ints axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Ints withInnermost(const Ints& order, const Ints& inner) {
  Ints result = order;
  std::erase_if(result, [&](int64_t axis) { return std::ranges::find(inner, axis) != inner.end(); });
  result.insert(result.end(), inner.begin(), inner.end());
  return result;
}

}  // namespace onnxfold::cpu
