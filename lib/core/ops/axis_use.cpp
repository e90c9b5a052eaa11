#include "core/ops/axis_use.h"

#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"
#include "core/ops/permutation.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

/// For a node whose attribute `axis` is all that names one.
AxisUse alongAxis(int64_t axis, bool dropsIt = false) {
  return {.dropped = dropsIt ? Ints{axis} : Ints{}, .permute = [axis](NodeDraft& draft, const Ints& perm, auto&) {
            draft.attributes.setInt("axis", inverse(perm)[axis]);
          }};
}

template <class Params>
void writeAnew(NodeDraft& draft, const Params& params, const Operands& dataInputs) {
  draft = {draft.op, draft.opset, dataInputs};
  params.write(draft);
}

}  // namespace

std::optional<AxisUse> AxisUse::of(const Node& node) {
  if (const auto rule = opInfo(node.op()).axes) return rule(node);
  if (!hasTrait(node, kElementwise) || !isStandardDomain(node.domain())) return std::nullopt;
  AxisUse use{.inputs = {}};
  for (size_t i = 0; i < node.inputCount(); ++i) {
    const auto isOne = [](const Dim& size) { return size == 1; };
    if (node.hasInput(i) && !(node.input(i).shape() && std::ranges::all_of(*node.input(i).shape(), isOne)))
      use.inputs.push_back(i);
  }
  return use.inputs.empty() ? std::nullopt : std::optional(use);
}

std::optional<AxisUse> argAxes(const Node& node) {
  const auto params = read<ArgParams>(node);
  return alongAxis(params.axis, !params.keepDims);
}

std::optional<AxisUse> concatAxes(const Node& node) {
  AxisUse use = alongAxis(read<AxisParams>(node).axis);
  use.inputs.clear();
  const bool isQuantized = node.is(Op::QLinearConcat);
  for (size_t i = isQuantized ? 2 : 0; i < node.inputCount(); i += isQuantized ? 3 : 1) use.inputs.push_back(i);
  return use;
}

std::optional<AxisUse> gatherAxes(const Node& node) {
  const int64_t indexRank = node.input(1).rank().value_or(2);
  return indexRank <= 1 ? std::optional(alongAxis(read<AxisParams>(node).axis, indexRank == 0)) : std::nullopt;
}

std::optional<AxisUse> padAxes(const Node& node) {
  const auto params = tryRead<PadParams>(node);
  if (!params || !toNumbers(params->begin) || !toNumbers(params->end)) return std::nullopt;
  return AxisUse{.permute = [&node](NodeDraft& draft, const Ints& perm, auto&) {
    auto pad = read<PadParams>(node);
    pad.begin = permuted(pad.begin, perm);
    pad.end = permuted(pad.end, perm);
    writeAnew(draft, pad, pad.value ? Operands{draft.inputs[0]} : Operands{draft.inputs[0], nullptr, draft.inputs[2]});
  }};
}

std::optional<AxisUse> quantizerAxes(const Node& node) {
  const auto params = tryRead<QuantizeParams>(node);
  if (!params || params->blockSize != 0) return std::nullopt;
  return params->axis ? alongAxis(*params->axis) : AxisUse{};
}

std::optional<AxisUse> reductionAxes(const Node& node) {
  const auto params = tryRead<ReduceParams>(node);
  if (!params || params->axes.empty()) return std::nullopt;
  return AxisUse{.dropped = params->keepDims ? Ints{} : params->axes,
                 .permute = [&node](NodeDraft& draft, const Ints& perm, auto&) {
                   auto reduce = read<ReduceParams>(node);
                   reduce.axes = permuted(inverse(perm), reduce.axes);
                   std::ranges::sort(reduce.axes);
                   writeAnew(draft, reduce, {draft.inputs[0]});
                 }};
}

std::optional<AxisUse> resizeAxes(const Node& node) {
  const auto params = tryRead<ResizeParams>(node);
  if (!params || !params->roi.empty() || (!params->scales.empty() && !params->sizes.empty())) return std::nullopt;
  if (!toNumbers(params->sizes) && node.input(3).facts().dim(-1) != Dim(*node.input(0).rank())) return std::nullopt;
  AxisUse use;
  use.permute = [&node](NodeDraft& draft, const Ints& perm, const AxisUse::Reorder& reorder) {
    auto resize = read<ResizeParams>(node);
    if (!resize.scales.empty()) resize.scales = permuted(resize.scales, perm);
    if (!resize.sizes.empty()) resize.sizes = permuted(resize.sizes, perm);
    if (toNumbers(resize.sizes)) return writeAnew(draft, resize, {draft.inputs[0]});
    Ints order = perm;
    const Ints axes = node.attributes().getInts("axes");
    for (size_t i = 0; i < axes.size(); ++i) order[inverse(perm)[(axes[i] + std::ssize(perm)) % std::ssize(perm)]] = i;
    writeAnew(draft, resize, {draft.inputs[0], nullptr, nullptr, &reorder(node.input(3), order)});
  };
  use.allows = [&node, resize = *params](const Ints& perm) {
    // Runtimes resize only the axes after batch and channels, or are slow with others.
    const auto stays = [&](int64_t axis) {
      return resize.scales.empty() ? resize.sizes[axis] == (*node.input(0).shape())[axis] : resize.scales[axis] == 1;
    };
    // They interpolate along all of those, and a NaN spreads even along one that keeps its size.
    const bool blendsAlike = resize.mode == ResizeParams::Mode::Nearest || perm[0] + perm[1] == 1 ||
                             std::none_of(perm.begin() + 2, perm.end(), stays);
    return (perm.size() == 4 || perm.size() == 5) && stays(perm[0]) && stays(perm[1]) && blendsAlike;
  };
  return use;
}

std::optional<AxisUse> sliceAxes(const Node& node) {
  const auto params = tryRead<SliceParams>(node);
  const auto isConstant = [](const SliceParams::Axis& axis) {
    return axis.start.isConstant() && axis.end.isConstant();
  };
  if (!params || !std::ranges::all_of(params->axes, isConstant)) return std::nullopt;
  return AxisUse{.permute = [&node](NodeDraft& draft, const Ints& perm, auto&) {
    auto slice = read<SliceParams>(node);
    for (SliceParams::Axis& axis : slice.axes) axis.axis = inverse(perm)[axis.axis];
    writeAnew(draft, slice, {draft.inputs[0]});
  }};
}

std::optional<AxisUse> softmaxAxes(const Node& node) {
  const auto params = read<SoftmaxParams>(node);
  if (params.coversTrailingAxes) return std::nullopt;
  AxisUse use = alongAxis(params.axis);
  if (!opsetHas(node, Feature::SingleAxis))
    use.allows = [](const Ints& perm) { return perm.back() + 1 == std::ssize(perm); };
  return use;
}

std::optional<AxisUse> splitAxes(const Node& node) {
  const auto params = tryRead<SplitParams>(node);
  if (!params || (node.inputCount() > 1 && !opsetHas(node, Feature::ComputedParams))) return std::nullopt;
  return alongAxis(params->axis);
}

std::optional<AxisUse> tileAxes(const Node& node) {
  if (!opsetHas(node, Feature::ComputedParams) || !node.input(1).facts().ints()) return std::nullopt;
  return AxisUse{.permute = [&node](NodeDraft& draft, const Ints& perm, auto&) {
    draft.setConstant(1, Tensor::list(permuted(*node.input(1).facts().ints(), perm)));
  }};
}

}  // namespace onnxfold
