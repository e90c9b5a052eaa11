// The parameters of Pad, Slice and Split, whose amounts may be symbolic.
#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "core/ops/params_support.h"
#include "core/ops/rule_support.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

constexpr std::array<std::string_view, 4> kPadModes = {"constant", "reflect", "edge", "wrap"};
/// Exporters write this or more for "to the end", and ONNX Runtime reads it so.
constexpr int64_t kEndless = std::numeric_limits<int32_t>::max();

Ints constantsOrThrow(const Dims& dims, std::string_view what) {
  auto numbers = toNumbers(dims);
  if (!numbers) unsupported(what, " are not constant");
  return *std::move(numbers);
}

std::optional<Ints> axesInput(const OpView& view, size_t input, size_t count) {
  if (view.has(input)) return view.input(input).ints();
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::string_view padsAttribute(int opset) { return opset < 2 ? "paddings" : "pads"; }

Tensor readPadValue(const OpView& view) {
  if (view.opset() >= 11 && view.has(2)) {
    const Tensor* value = view.constant(2);
    if (!value) return {};
    require(value->size() <= 1, "constant_value must be a scalar, but has ", value->size(), " elements");
    if (value->size() == 1) return value->reshaped({});
  }
  const ElementType type = view.input(0).type;
  if (type == ElementType::String) return Tensor::ofStrings({}, {""});
  if (type == ElementType::Complex64 || type == ElementType::Complex128) {
    return Tensor::copyOf(type, {}, std::vector<std::byte>(storageBytes(type, 1)));
  }
  return Tensor::scalar(type == ElementType::Undefined ? ElementType::Float : type,
                        view.attributes().getFloat("value", 0));
}

bool isDefaultFill(const Tensor& value) {
  if (value.type() == ElementType::String) return value.strings()[0].empty();
  const auto bytes = value.bytes();
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte byte) { return byte == std::byte{0}; });
}

/// A Slice's bound, counted from the front but not yet clamped. Nothing if its sign is unknown.
std::optional<Dim> position(const Dim& bound, const Dim& size) {
  if (bound.isConstant() && size.isConstant()) {
    return std::clamp<int64_t>(bound.value() < 0 ? bound.value() + size.value() : bound.value(), -1, size.value());
  }
  if (bound.isConstant() && bound.value() >= kEndless) return size;
  if (bound.isConstant() && bound.value() <= -kEndless) return -1;
  if (provablyNonNegative(bound)) return bound;
  if (provablyAtMost(bound, -1)) return bound + size;
  return std::nullopt;
}

struct SliceLists {
  std::optional<Dims> starts, ends;
  std::optional<Ints> axes, steps;
};

SliceLists readSliceLists(const OpView& view) {
  SliceLists lists;
  const Attributes& attributes = view.attributes();
  const bool old = view.opset() < 10;
  require(!old || (attributes.has("starts") && attributes.has("ends")), "the attribute starts or ends is missing");
  lists.starts = old ? toDims(attributes.getInts("starts")) : knownElements(view.input(1));
  lists.ends = old ? toDims(attributes.getInts("ends")) : knownElements(view.input(2));
  const size_t count = lists.starts ? lists.starts->size() : 0;
  lists.axes = attributes.has("axes") ? attributes.getInts("axes") : axesInput(view, 3, count);
  lists.steps = view.has(4) ? view.input(4).ints() : Ints(count, 1);
  return lists;
}

Dims equalParts(const OpView& view, const Dim& size) {
  const auto count = static_cast<int64_t>(view.outputCount());
  require(count > 0, "it has no output");
  const int64_t stated = view.attributes().getInt("num_outputs", count);
  require(stated == count, "num_outputs is ", stated, ", but there are ", count, " outputs");
  if (view.opset() < 18) {
    require(!size.isConstant() || size.value() % count == 0, "a size of ", size.value(), " does not split into ", count,
            " equal parts");
    Dims parts(count, floorDiv(size, count));
    return parts;
  }
  Dims parts(count, ceilDiv(size, Dim(count)));
  parts.back() = size - parts[0] * (count - 1);
  return parts;
}

}  // namespace

std::optional<PadParams> PadParams::read(const OpView& view) {
  const bool old = view.opset() < 11;
  const auto mode = static_cast<PadMode>(readChoice(view, "mode", kPadModes));
  const auto amounts =
      old ? toDims(view.attributes().getInts(padsAttribute(view.opset()))) : knownElements(view.input(1));
  if (!amounts) return std::nullopt;
  const size_t count = amounts->size() / 2;
  auto rank = view.input(0).rank();
  if (!view.has(3) && !rank) rank = count;
  auto axes = axesInput(view, 3, rank.value_or(0));
  if (!axes || !rank) return std::nullopt;
  require(amounts->size() == 2 * axes->size(), "pads has ", amounts->size(), " entries, but needs ", 2 * axes->size());
  axes = checkedAxes(*std::move(axes), *rank);
  PadParams params{mode, Dims(*rank), Dims(*rank), readPadValue(view)};
  for (size_t i = 0; i < count; ++i) {
    params.begin[(*axes)[i]] = (*amounts)[i];
    params.end[(*axes)[i]] = (*amounts)[count + i];
  }
  return params;
}

void PadParams::write(NodeDraft& draft) const {
  if (mode == PadMode::Wrap) requireFeature(draft, Feature::WrapMode);
  if (mode != PadMode::Constant) draft.attributes.setString("mode", kPadModes[static_cast<size_t>(mode)]);
  Dims amounts = begin;
  amounts.insert(amounts.end(), end.begin(), end.end());
  const Value* computed = !value && draft.inputs.size() > 2 ? draft.inputs[2] : nullptr;
  writeList(draft, padsAttribute(draft.opset), constantsOrThrow(amounts, "the Pad's amounts"));
  if (mode != PadMode::Constant) return;
  if (computed) {
    requireFeature(draft, Feature::ComputedParams);
    draft.inputs = {draft.inputs[0], nullptr, computed};
  } else if (value && !isDefaultFill(value)) {
    if (draft.opset < 11) draft.attributes.setFloat("value", static_cast<float>(value.doubleAt(0)));
    if (draft.opset >= 11) draft.setConstant(2, value);
  }
}

SliceSpan SliceParams::Axis::resolve(const Dim& size) const {
  const auto first = position(start, size), last = position(end, size);
  if (!first || !last) return {Dim::fresh(), Dim::fresh(), step};
  const Dim from = max(*first, 0);
  if (step > 0) return {min(from, size), max(ceilDiv(min(*last, size) - from, Dim(step)), 0), step};
  const Dim top = min(from, size - 1);
  return {top, max(ceilDiv(top - max(*last, -1), -Dim(step)), 0), step};
}

std::optional<SliceParams> SliceParams::read(const OpView& view) {
  const auto [starts, ends, axes, steps] = readSliceLists(view);
  if (!starts || !ends || !axes || !steps) return std::nullopt;
  const size_t count = starts->size();
  require(ends->size() == count && axes->size() == count && steps->size() == count,
          "starts, ends, axes and steps must have one length, but have ", count, ", ", ends->size(), ", ", axes->size(),
          " and ", steps->size());
  SliceParams params;
  for (size_t i = 0; i < count; ++i) {
    require((*steps)[i] != 0, "steps is ", *steps, ", but no step may be 0");
    const auto axis = frontAxis((*axes)[i], view.input(0).rank(), "an entry of axes");
    if (!axis) return std::nullopt;
    for (const Axis& earlier : params.axes) require(earlier.axis != *axis, "axes lists axis ", *axis, " twice");
    params.axes.push_back(
        {*axis, (*starts)[i], (*ends)[i], std::max((*steps)[i], -std::numeric_limits<int64_t>::max())});
  }
  return params;
}

void SliceParams::write(NodeDraft& draft) const {
  Dims starts, ends;
  Ints which, steps;
  for (const Axis& axis : axes) {
    starts.push_back(axis.start);
    ends.push_back(axis.end);
    which.push_back(axis.axis);
    steps.push_back(axis.step);
  }
  const bool stepped = std::any_of(steps.begin(), steps.end(), [](int64_t step) { return step != 1; });
  if (stepped) requireFeature(draft, Feature::ComputedParams);
  writeList(draft, "starts", constantsOrThrow(starts, "the Slice's starts"));
  const Ints last = constantsOrThrow(ends, "the Slice's ends");
  if (draft.opset < 10) {
    draft.attributes.setInts("ends", last).setInts("axes", which);
    return;
  }
  draft.setConstant(2, Tensor::list(last));
  draft.setConstant(3, Tensor::list(which));
  if (stepped) draft.setConstant(4, Tensor::list(steps));
}

std::optional<SplitParams> SplitParams::read(const OpView& view) {
  const Facts& input = view.input(0);
  const auto axis = frontAxis(view.attributes().getInt("axis", 0), input.rank());
  auto sizes = view.has(1) ? knownElements(view.input(1)) : toDims(view.attributes().getInts("split"));
  if (!axis || !sizes) return std::nullopt;
  const auto size = input.dim(*axis);
  if (sizes->empty()) {
    if (!size) return std::nullopt;
    sizes = equalParts(view, *size);
  }
  require(sizes->size() == view.outputCount(), "split has ", sizes->size(), " entries, but there are ",
          view.outputCount(), " outputs");
  Dim total = 0;
  for (const Dim& part : *sizes) {
    if (part.isConstant() && part.value() < 0) badInput("split has a negative size: ", toString(*sizes));
    total = total + part;
  }
  if (size && (provablyDifferent(total, *size) || (toNumbers(*sizes) && !total.isConstant()))) {
    badInput("split is ", toString(*sizes), ", which does not add up to the axis's size of ", size->toString());
  }
  return SplitParams{*axis, *std::move(sizes)};
}

void SplitParams::write(NodeDraft& draft) const {
  // OpenCV takes a missing axis for 1.
  draft.attributes.setInt("axis", axis);
  writeList(draft, "split", constantsOrThrow(sizes, "the Split's sizes"));
  draft.outputs = sizes.size();
}

}  // namespace onnxfold
