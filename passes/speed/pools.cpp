#include <algorithm>

#include "core/base/checked.h"
#include "passes/speed/speed.h"

namespace onnxfold::speed {
namespace {

/// The window of a MaxPool that keeps its input's size.
std::optional<Window> slidingMax(const Node& node) {
  if (!node.is(Op::MaxPool) || node.outputCount() != 1) return std::nullopt;
  Window window = read<PoolParams>(node).window;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.strides[axis] != 1 || window.dilations[axis] != 1 ||
        window.padsBegin[axis] + window.padsEnd[axis] + 1 != window.kernel[axis])
      return std::nullopt;
  }
  return window;
}

/// What `large` covers beyond `small`, if it covers all of that.
std::optional<Window> remainder(Window large, const Window& small) {
  for (size_t axis = 0; axis < large.rank(); ++axis) {
    large.padsBegin[axis] -= small.padsBegin[axis];
    large.padsEnd[axis] -= small.padsEnd[axis];
    large.kernel[axis] -= small.kernel[axis] - 1;
    if (large.padsBegin[axis] < 0 || large.padsEnd[axis] < 0) return std::nullopt;
  }
  return large;
}

/// The largest of 9 neighbours is the largest of 5 that are each the largest of 5.
Outcome cascade(const Node& pool, Patch& patch) {
  const std::optional<Window> own = slidingMax(pool);
  if (!own) return noMatch();
  PoolParams best{*own};
  const Node* base = nullptr;
  for (const Node* sibling : fewUsers(pool.input(0))) {
    const std::optional<Window> other = slidingMax(*sibling);
    const std::optional<Window> rest = other && other->kernel != own->kernel ? remainder(*own, *other) : std::nullopt;
    if (!rest || elementCount(rest->kernel) >= elementCount(best.window.kernel)) continue;
    best.window = *rest;
    base = sibling;
  }
  return base != nullptr ? patch.replace(pool, best, {&base->output()}) : noMatch();
}

}  // namespace

Pass cascadePoolsPass() {
  return {.name = "cascade-pools",
          .description = "Computes a wide MaxPool from a narrower one of the same input, as YOLO's SPPF does.",
          .phase = Phase::Speed,
          .rules = {{"cascade-pools", {Op::MaxPool}, cascade}}};
}

}  // namespace onnxfold::speed
