#include <algorithm>
#include <cmath>

#include "core/sym/analysis.h"
#include "passes/match/pieces.h"
#include "passes/speed/cut_region.h"

namespace onnxfold::speed {
namespace {

/// Taking entries costs a copy, so nearly all of them are not worth it.
bool isFewOf(const Dim& count, const Dim& size) {
  if (size.isConstant()) return count.isConstant() && count.value() > 0 && 4.0 * count.value() <= 3.0 * size.value();
  return boundsOf(count).high <= 64 && count != size && count != 0;
}

Outcome pushSlice(const Node& slice, Patch& patch) {
  const Value& whole = slice.input(0);
  const auto params = whole.soleUser() != nullptr && whole.shape() ? tryRead<SliceParams>(slice) : std::nullopt;
  if (!params || !shapes::isPlainSlice(*params)) return noMatch();
  for (const SliceParams::Axis& taken : params->axes) {
    const Dim& size = (*whole.shape())[taken.axis];
    const bool takesOneEnd =
        (taken.start == 0 && taken.end == 1) || (taken.start == -1 && taken.end.value() >= INT32_MAX);
    if (taken.step < 1 || !(isFewOf(taken.resolve(size).count, size) || (takesOneEnd && !size.isConstant()))) continue;
    const CutRegion region(whole, taken.axis, takesOneEnd);
    if (region.nodes().empty()) continue;
    const Value& part = region.build(patch, [&](const Value& value, int64_t axis) -> const Value& {
      return patch.add(Op::Slice, {&value}, SliceParams{{{axis, taken.start, taken.end, taken.step}}});
    });
    SliceParams rest = *params;
    std::erase_if(rest.axes, [&](const SliceParams::Axis& other) { return other.axis == taken.axis; });
    return patch.replace(slice, rest.axes.empty() ? part : patch.add(Op::Slice, {&part}, rest));
  }
  return noMatch();
}

Outcome pushGather(const Node& gather, Patch& patch) {
  const Value& whole = gather.input(0);
  const Tensor* indices = gather.constantInput(1);
  if (indices == nullptr || indices->rank() > 1 || whole.soleUser() == nullptr || !whole.shape()) return noMatch();
  const int64_t along = read<AxisParams>(gather).axis;
  if (!isFewOf(indices->size(), (*whole.shape())[along])) return noMatch();
  const Ints picks = indices->toInts();
  const CutRegion region(whole, along, picks == Ints{0} || picks == Ints{-1});
  if (region.nodes().empty()) return noMatch();
  const Value& part = region.build(patch, [&](const Value& value, int64_t axis) -> const Value& {
    return shapes::addGather(patch, value, axis, picks, {std::ssize(picks)});
  });
  return patch.replace(gather, indices->rank() == 1 ? part : patch.add(Op::Squeeze, {&part}, AxesParams{{along}}));
}

}  // namespace

Pass pushSlicesPass() {
  return {.name = "push-slices",
          .description =
              "Moves a Slice or Gather of tokens or channels up, so that the layers before it compute only those.",
          .phase = Phase::Speed,
          .changesRounding = true,
          .rules = {{"push-slice", {Op::Slice}, pushSlice}, {"push-gather", {Op::Gather}, pushGather}}};
}

}  // namespace onnxfold::speed
