#include <algorithm>

#include "core/base/checked.h"
#include "core/ops/quantization.h"
#include "passes/pad/border.h"

namespace onnxfold::padding {
namespace {

/// The border on the spatial axes alone.
struct Margins {
  bool isConstant() const { return toNumbers(begin) && toNumbers(end); }
  bool touches(size_t axis) const { return begin[axis] != 0 || end[axis] != 0; }
  Dim padded(size_t axis) const { return inner[axis] + begin[axis] + end[axis]; }

  Dims begin, end, inner;
};

Refusal spatialMargins(const Border& border, bool channelsLast, Margins& margins) {
  const auto rank = static_cast<int64_t>(border.begin.size());
  if (rank < 3) return "has no spatial axis";
  if (border.touches(0) || border.touches(channelsLast ? rank - 1 : 1)) return "cannot pad the batch or the channels";
  const int64_t first = channelsLast ? 1 : 2;
  const auto spatial = [&](const Dims& all) { return Dims(all.begin() + first, all.begin() + first + rank - 2); };
  margins = {spatial(border.begin), spatial(border.end), spatial(border.inner)};
  return {};
}

Refusal requireFill(const Border& border, const Value* zeroPoint) {
  if (border.mode != PadMode::Constant) return "can only pad with a constant, not reflect, repeat or wrap";
  if (border.isFilledWith(zeroPoint)) return {};
  const char* own = zeroPoint != nullptr ? "its zero point" : "0";
  if (!border.fill) return cat("pads with ", own, ", and the fill value is not known to be that");
  return cat("pads with ", own, ", but the fill value is ", *border.fill);
}

bool isSame(AutoPad mode) { return mode == AutoPad::SameUpper || mode == AutoPad::SameLower; }

/// Whether the margins are those that SAME gives for each size of the input.
bool followsSameRule(const Window& window, const Margins& margins, AutoPad mode) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Dim& size = margins.inner[axis];
    const Dim stride = window.strides[axis];
    const Dim total = max((ceilDiv(size, stride) - 1) * stride + window.extent(axis) - size, 0);
    const Dim& lesser = mode == AutoPad::SameUpper ? margins.begin[axis] : margins.end[axis];
    if (!provablyEqual(margins.begin[axis] + margins.end[axis], total)) return false;
    if (!provablyEqual(lesser, floorDiv(total, 2))) return false;
  }
  return true;
}

Refusal switchToAutoPad(Window& window, const Margins& margins, const Target& target) {
  for (const AutoPad mode : {AutoPad::SameUpper, AutoPad::SameLower}) {
    if (!followsSameRule(window, margins, mode)) continue;
    if (window.hasPads() || isSame(window.autoPad)) return "has padding of its own, to which SAME cannot be added";
    if (!sameIsPortable(window)) return "cannot take auto_pad with its dilation, stride or ceil_mode: runtimes differ";
    if (target.prefers(Form::ExplicitPads)) return "would need auto_pad, which the target does not take";
    window.autoPad = mode;
    return {};
  }
  return "cannot take amounts that are computed at run time and are not provably those of SAME padding";
}

/// Spells out the window's own auto_pad, for the padded input.
Refusal resolveAutoPad(Window& window, const Margins& margins) {
  if (window.autoPad == AutoPad::NotSet) return {};
  if (window.ceilMode || (isSame(window.autoPad) && !sameIsPortable(window))) {
    return "has an auto_pad whose meaning depends on the runtime";
  }
  Dims sizes;
  for (size_t axis = 0; axis < window.rank(); ++axis) sizes.push_back(margins.padded(axis));
  const std::optional<Window> resolved = window.withExplicitPads(sizes);
  if (!resolved) return "has an auto_pad whose amount depends on a size that is not known";
  window = *resolved;
  return {};
}

void addMargins(Window& window, const Margins& margins) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    window.padsBegin[axis] = checkedAdd(window.padsBegin[axis], margins.begin[axis].value());
    window.padsEnd[axis] = checkedAdd(window.padsEnd[axis], margins.end[axis].value());
  }
}

const Value* zeroPointOf(const Node& node) {
  return node.inputIf(opInfo(node.op()).inputs.zeroPoint.value_or(SIZE_MAX));
}

Refusal intoConv(const Margins& margins, ConvParams& params, const Target& target) {
  if (!margins.isConstant()) return switchToAutoPad(params.window, margins, target);
  if (Refusal refusal = resolveAutoPad(params.window, margins); !refusal.empty()) return refusal;
  addMargins(params.window, margins);
  return {};
}

/// Its pads crop the output, and each element of padding adds one stride to that.
Refusal intoConvTranspose(const Margins& margins, ConvTransposeParams& params) {
  Window& window = params.window;
  if (!margins.isConstant()) return "cannot take amounts that are computed at run time";
  if (window.autoPad != AutoPad::NotSet || !params.outputShape.empty()) return "has auto_pad or output_shape";
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    window.padsBegin[axis] -= checkedMul(window.strides[axis], margins.begin[axis].value());
    window.padsEnd[axis] -= checkedMul(window.strides[axis], margins.end[axis].value());
    if (window.padsBegin[axis] < 0 || window.padsEnd[axis] < 0) return "crops less than the padding adds to its output";
  }
  return {};
}

/// The Relu or Clip after a MaxPool that raises everything to at least the fill.
const Node* clampAbove(const Node& pool, double fill) {
  const Node* user = pool.output().soleUser();
  if (user == nullptr || (!user->is(Op::Relu) && !user->is(Op::Clip))) return nullptr;
  const std::optional<ActivationParams> params = tryRead<ActivationParams>(*user);
  return params && fill <= (user->is(Op::Relu) ? 0 : params->alpha) ? user : nullptr;
}

Refusal requireLowestFill(const Border& border, const Node& pool, Absorption& result) {
  if (border.fillIsLowest) return {};
  if (!border.fill) return "ignores its padding, and the fill value is not known to be the lowest";
  result.clamp = clampAbove(pool, *border.fill);
  if (result.clamp != nullptr) return {};
  return cat("ignores its padding, but the fill value ", *border.fill, " could be a window's maximum");
}

/// Copies of elements change no maximum as long as each window also holds the originals.
Refusal requireCopiesInWindow(PadMode mode, const Window& window, const Margins& margins) {
  if (mode == PadMode::Wrap) return "would miss the elements that wrap around";
  if (window.ceilMode) return "has ceil_mode, so a window may hold only copies";
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1) return "has dilation, so a window may hold a copy without its original";
    const int64_t widest = std::max(margins.begin[axis].value(), margins.end[axis].value());
    if (mode == PadMode::Reflect && (window.hasPads() || widest >= ceilDiv(window.kernel[axis], 2))) {
      return "has windows that hold a reflection without its original";
    }
  }
  return {};
}

/// With ceil_mode a last window that starts in the pool's own end padding is dropped; one in a Pad's is not.
bool keepsLastWindow(const Window& window, const Margins& margins, size_t axis) {
  const int64_t end = margins.end[axis].value(), stride = window.strides[axis];
  if (end == 0 || provablyAtMost(Dim(end) + window.padsEnd[axis] + stride, window.extent(axis))) return true;
  const Dim dataEnd = margins.inner[axis] + margins.begin[axis] + window.padsBegin[axis];
  const Dim lastStart = ceilDiv(dataEnd + end + window.padsEnd[axis] - window.extent(axis), stride) * stride;
  return provablyAtMost(lastStart + 1, dataEnd) || provablyAtMost(dataEnd + end, lastStart);
}

Refusal requireSameWindows(const Window& window, const Margins& margins) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (margins.begin[axis].value() >= window.kernel[axis] - window.padsBegin[axis] ||
        margins.end[axis].value() >= window.kernel[axis] - window.padsEnd[axis]) {
      return "would have pads as wide as its kernel, which ONNX Runtime refuses";
    }
    if (!margins.touches(axis)) continue;
    if (window.dilations[axis] > 1 && !provablyAtMost(window.dilations[axis], margins.inner[axis])) {
      return "has a dilation that may step over the whole input";
    }
    if (window.ceilMode && !keepsLastWindow(window, margins, axis)) return "could lose its last window, by ceil_mode";
  }
  return {};
}

/// The Pad's zeros count in the divisor, so from now on all padding must.
Refusal requireSameDivisor(const Node& pool, const PoolParams& params, const Margins& margins, const Target& target) {
  const Window& window = params.window;
  if (!params.countIncludePad) {
    if (!opsetHas(pool, Feature::CountIncludePad)) return "has no count_include_pad before opset 7";
    if (window.hasPads()) return "leaves its own padding out of the divisor, in which the Pad's zeros count";
  }
  // The part of a last window that hangs over the end then counts too: in OpenVINO, and in ONNX Runtime's
  // kernel for the opsets without dilations.
  const bool keepsDivisor = !target.has(Fault::PoolOverhang) &&
                            (params.countIncludePad || opsetHas(pool, Op::AveragePool, Feature::Dilations));
  if (!window.ceilMode || keepsDivisor) return {};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const std::optional<int64_t> size =
        (margins.padded(axis) + window.padsBegin[axis] + window.padsEnd[axis]).constant();
    if (window.strides[axis] != 1 && (!size || (*size - window.extent(axis)) % window.strides[axis] != 0)) {
      return "has a last window, by ceil_mode, whose divisor would change";
    }
  }
  return {};
}

Refusal widenPool(PadMode mode, const Margins& margins, const Node& pool, PoolParams& params, const Target& target) {
  Refusal refusal = resolveAutoPad(params.window, margins);
  if (refusal.empty() && mode != PadMode::Constant) refusal = requireCopiesInWindow(mode, params.window, margins);
  if (refusal.empty()) refusal = requireSameWindows(params.window, margins);
  if (refusal.empty() && !pool.is(Op::MaxPool) && !pool.is(Op::LpPool)) {
    refusal = requireSameDivisor(pool, params, margins, target);
  }
  if (refusal.empty()) addMargins(params.window, margins);
  return refusal;
}

/// OpenVINO averages the integers and subtracts the zero point afterwards, from the padding too.
bool readsShiftedIntegers(const Node& pool) {
  const Node* source = pool.input(0).producer();
  while (source != nullptr && source->is(Op::Pad)) source = source->input(0).producer();
  if (!isDequantize(source)) return false;
  const std::optional<Quantization> quantization = Quantization::of(*source);
  return !quantization || quantization->commonZeroPoint() != 0.0;
}

Refusal intoPool(PadMode mode, const Margins& margins, const Node& pool, PoolParams& params, const Target& target) {
  if (pool.usesOutput(1)) return "gives indices, which count positions in the padded tensor";
  const bool averages = !pool.is(Op::MaxPool) && !pool.is(Op::LpPool);
  if (averages && target.has(Fault::PoolZeroPoint) && readsShiftedIntegers(pool))
    return "averages dequantized values, which OpenVINO pads with another zero";
  if (!margins.isConstant() && mode != PadMode::Constant) return "cannot take amounts that are computed at run time";
  Refusal refusal = margins.isConstant() ? widenPool(mode, margins, pool, params, target)
                                         : switchToAutoPad(params.window, margins, target);
  if (averages) params.countIncludePad = true;
  return refusal;
}

Refusal intoGlobalPool(const Margins& margins, const Node& pool, Absorption& result) {
  for (size_t axis = 0; axis < margins.inner.size(); ++axis) {
    if (!provablyAtMost(0, margins.begin[axis]) || !provablyAtMost(0, margins.end[axis])) {
      return "cannot take amounts that are computed at run time and may crop";
    }
  }
  if (!pool.is(Op::GlobalAveragePool)) return {};
  if (!margins.isConstant() || !toNumbers(margins.inner)) return "divides by a size that is not known";
  if (!opsetHas(pool, Op::AveragePool, Feature::CountIncludePad)) return "has no count_include_pad before opset 7";
  Ints kernel;
  for (size_t axis = 0; axis < margins.inner.size(); ++axis) {
    const std::optional<int64_t> size = margins.padded(axis).constant();
    if (!size) return "would have too large a window";
    kernel.push_back(*size);
  }
  PoolParams params{Window::ofKernel(kernel), true};
  addMargins(params.window, margins);
  result.params = params;
  return {};
}

/// Reads the consumer's parameters, and lets `change` widen them.
template <class Params, class Change>
Refusal changeParams(const Node& node, const Margins& margins, Absorption& result, const Change& change) {
  std::optional<Params> params = tryRead<Params>(node);
  if (!params || params->window.rank() != margins.inner.size()) return "has a kernel of unknown size";
  Refusal refusal = change(*params);
  result.params = *std::move(params);
  return refusal;
}

/// ONNX Runtime convolves an image that is nothing but padding, but refuses an empty one in the other windows.
Refusal requireElements(const Margins& margins, const Node& consumer, const Patch& patch) {
  const bool takesEmpty =
      !hasTrait(consumer, kPool) && !hasTrait(consumer, kGlobalPool) && !consumer.is(Op::ConvTranspose);
  for (size_t axis = 0; axis < margins.inner.size(); ++axis) {
    const Dim& size = margins.inner[axis];
    if (size == 0) return "would have an empty input, with nothing but padding";
    if (!takesEmpty && margins.touches(axis) && !patch.mayRequireNonZero(size))
      return "would fail on an empty input, for which the padding alone gives a result";
  }
  return {};
}

Refusal plan(const Border& border, const Margins& margins, const Node& consumer, const Target& target,
             Absorption& result) {
  if (hasTrait(consumer, kGlobalPool)) return intoGlobalPool(margins, consumer, result);
  if (hasTrait(consumer, kPool)) {
    return changeParams<PoolParams>(consumer, margins, result, [&](PoolParams& params) {
      return intoPool(border.mode, margins, consumer, params, target);
    });
  }
  if (consumer.is(Op::ConvTranspose)) {
    return changeParams<ConvTransposeParams>(
        consumer, margins, result, [&](ConvTransposeParams& params) { return intoConvTranspose(margins, params); });
  }
  return changeParams<ConvParams>(consumer, margins, result,
                                  [&](ConvParams& params) { return intoConv(margins, params, target); });
}

}  // namespace

bool isWindowed(const Node& node) {
  return hasTrait(node, kConvolution) || node.is(Op::ConvTranspose) || hasTrait(node, kPool) ||
         hasTrait(node, kGlobalPool);
}

Refusal absorb(const Border& border, const Node& consumer, const Patch& patch, Absorption& result) {
  const auto pool = consumer.is(Op::QLinearAveragePool) ? tryRead<PoolParams>(consumer) : std::nullopt;
  Margins margins;
  Refusal refusal = spatialMargins(border, pool && pool->channelsLast, margins);
  if (!refusal.empty()) return refusal;
  if (!consumer.is(Op::MaxPool) && !consumer.is(Op::GlobalMaxPool)) {
    refusal = requireFill(border, zeroPointOf(consumer));
  } else if (border.mode == PadMode::Constant) {
    refusal = requireLowestFill(border, consumer, result);
  }
  if (refusal.empty()) refusal = plan(border, margins, consumer, patch.target(), result);
  // Only a constant can pad what is empty.
  return refusal.empty() && border.mode == PadMode::Constant ? requireElements(margins, consumer, patch) : refusal;
}

}  // namespace onnxfold::padding
