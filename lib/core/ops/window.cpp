#include "core/ops/window.h"

#include <algorithm>
#include <array>

#include "core/base/limits.h"
#include "core/ops/params_support.h"

namespace onnxfold {
namespace {

constexpr std::array<std::string_view, 4> kAutoPads = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
/// No real window comes near it, and below it sums and products of two attributes cannot overflow.
constexpr int64_t kLargestEntry = int64_t{1} << 31;

bool allAre(const Ints& values, int64_t wanted) {
  return std::all_of(values.begin(), values.end(), [&](int64_t value) { return value == wanted; });
}

void requireEntries(std::string_view name, const Ints& values, int64_t least) {
  for (const int64_t value : values) {
    require(value >= least, name, " is ", values, ", but each entry must be at least ", least);
    require(value < kLargestEntry, name, " is ", values, ", which overflows: each entry must be below 2^31");
  }
}

/// A missing list has `least` everywhere.
Ints readList(const OpView& view, std::string_view name, size_t count, int64_t least) {
  Ints values = view.attributes().getInts(name);
  if (values.empty()) values.assign(count, least);
  require(values.size() == count, name, " has ", values.size(), " entries, but needs ", count);
  requireEntries(name, values, least);
  return values;
}

bool isSame(AutoPad mode) { return mode == AutoPad::SameUpper || mode == AutoPad::SameLower; }

}  // namespace

Window Window::ofKernel(Ints kernel) {
  const size_t rank = kernel.size();
  return {std::move(kernel), Ints(rank, 1), Ints(rank, 1), Ints(rank, 0), Ints(rank, 0)};
}

int64_t Window::extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

bool Window::hasPads() const { return !allAre(padsBegin, 0) || !allAre(padsEnd, 0); }

Dim Window::outputSize(size_t axis, const Dim& inputSize) const {
  const Dim stride = strides[axis];
  if (isSame(autoPad)) return ceilDiv(inputSize, stride);
  const Dim room = inputSize + (padsBegin[axis] + padsEnd[axis] - extent(axis));
  if (!ceilMode) return floorDiv(room, stride) + 1;
  const Dim count = ceilDiv(room, stride) + 1;
  return max(count - 1, min(count, ceilDiv(inputSize + padsBegin[axis], stride)));
}

std::optional<Window> Window::withExplicitPads(const Dims& spatialSizes) const {
  if (autoPad == AutoPad::NotSet) return *this;
  Window result = *this;
  result.autoPad = AutoPad::NotSet;
  result.ceilMode = ceilMode && autoPad == AutoPad::Valid;
  for (size_t axis = 0; axis < rank() && isSame(autoPad); ++axis) {
    const Dim size = axis < spatialSizes.size() ? spatialSizes[axis] : Dim::fresh();
    const auto total = max((outputSize(axis, size) - 1) * strides[axis] + extent(axis) - size, 0).constant();
    if (!total) return std::nullopt;
    result.padsBegin[axis] = autoPad == AutoPad::SameUpper ? *total / 2 : *total - *total / 2;
    result.padsEnd[axis] = *total - result.padsBegin[axis];
  }
  return result;
}

std::optional<Window> readWindow(const OpView& view, const Ints& kernel) {
  Window window;
  window.kernel = view.attributes().getInts("kernel_shape");
  if (window.kernel.empty()) window.kernel = kernel;
  if (window.kernel.empty()) return std::nullopt;
  requireEntries("kernel_shape", window.kernel, 1);
  require(kernel.empty() || kernel == window.kernel, "kernel_shape is ", window.kernel, ", but the weight's is ",
          kernel);
  const size_t rank = window.rank();
  require(rank + 2 <= limits::kRank, "kernel_shape has ", rank, " entries, which is too many");
  window.strides = readList(view, "strides", rank, 1);
  window.dilations = readList(view, "dilations", rank, 1);
  const Ints pads = readList(view, "pads", 2 * rank, 0);
  window.padsBegin.assign(pads.begin(), pads.begin() + rank);
  window.padsEnd.assign(pads.begin() + rank, pads.end());
  window.autoPad = static_cast<AutoPad>(readChoice(view, "auto_pad", kAutoPads));
  require(window.autoPad == AutoPad::NotSet || !window.hasPads(), "pads and auto_pad exclude each other");
  window.ceilMode = view.attributes().getFlag("ceil_mode", false);
  return window;
}

void writeWindow(NodeDraft& draft, const Window& window) {
  if (!allAre(window.strides, 1)) draft.attributes.setInts("strides", window.strides);
  if (!allAre(window.dilations, 1)) draft.attributes.setInts("dilations", window.dilations);
  if (window.autoPad != AutoPad::NotSet) {
    draft.attributes.setString("auto_pad", kAutoPads[static_cast<size_t>(window.autoPad)]);
  } else if (window.hasPads()) {
    Ints pads = window.padsBegin;
    pads.insert(pads.end(), window.padsEnd.begin(), window.padsEnd.end());
    draft.attributes.setInts("pads", std::move(pads));
  }
  writeFlag(draft, "ceil_mode", window.ceilMode);
}

}  // namespace onnxfold
