#include "core/ops/axis_flow.h"

#include <algorithm>

#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

using Sources = std::vector<InputAxis>;

/// Adds those of the inputs from `first` on that have this axis, counted from the end.
Sources withBroadcast(Sources sources, const Node& node, size_t first, int64_t fromEnd) {
  for (size_t i = first; i < node.inputCount(); ++i) {
    if (node.hasInput(i) && node.input(i).facts().dim(fromEnd).value_or(1) != 1)
      sources.push_back({i, *node.input(i).rank() + fromEnd});
  }
  return sources;
}

std::optional<Sources> ofProduct(const Node& node, int64_t fromEnd) {
  const int64_t left = *node.input(0).rank(), right = *node.input(1).rank();
  if (left < 2 || right < 2) return std::nullopt;
  if (fromEnd < -2) return withBroadcast({}, node, 0, fromEnd);
  const auto params = read<GemmParams>(node);
  const InputAxis rows{0, left - (params.transA ? 1 : 2)}, columns{1, right - (params.transB ? 2 : 1)};
  return withBroadcast({fromEnd == -2 ? rows : columns}, node, 2, fromEnd);
}

std::optional<Sources> ofReshape(const Node& node, int64_t axis) {
  const Dims &from = *node.input(0).shape(), &to = *node.output().shape();
  const Dim inner = product(Dims(to.begin() + axis + 1, to.end()));
  for (int64_t own = 0; own < std::ssize(from); ++own) {
    if (from[own] == to[axis] && product(Dims(from.begin() + own + 1, from.end())) == inner) return Sources{{0, own}};
  }
  return std::nullopt;
}

std::optional<Sources> ofReduction(const Node& node, int64_t axis) {
  const auto params = tryRead<ReduceParams>(node);
  if (!params) return std::nullopt;
  for (const int64_t gone : params->axes) axis += !params->keepDims && gone <= axis ? 1 : 0;
  return std::ranges::count(params->axes, axis) == 0 ? std::optional(Sources{{0, axis}}) : std::nullopt;
}

/// Each query attends by itself, unless its place in the sequence decides what it sees.
std::optional<Sources> ofAttention(const Node& node, int64_t fromEnd) {
  const size_t mask = node.is(Op::Attention) ? 3 : 5;
  const auto params = node.is(Op::Attention) ? tryRead<AttentionParams>(node) : AttentionParams();
  if (!params || params->causal || params->hasWindow() || node.attributes().getFlag("unidirectional", false) ||
      fromEnd != -2 || node.inputCount() > mask + 1 || node.hasInput(4) || !node.hasInput(1))
    return std::nullopt;
  return withBroadcast({{0, *node.input(0).rank() - 2}}, node, mask, fromEnd);
}

}  // namespace

std::optional<Sources> sourcesOfAxis(const Node& node, int64_t axis) {
  using enum Op;
  const auto isRanked = [](const Value* input) { return input == nullptr || input->rank(); };
  if (node.outputCount() != 1 || !node.output().rank() || !std::ranges::all_of(node.inputs(), isRanked))
    return std::nullopt;
  const int64_t fromEnd = axis - *node.output().rank();
  const auto alikeIf = [&](bool isApart) {
    return isApart ? std::optional(withBroadcast({}, node, 0, fromEnd)) : std::nullopt;
  };
  if (hasTrait(node, kElementwise)) return alikeIf(!node.is(PRelu) || opsetHas(node, Feature::NumpyBroadcast));
  if (hasTrait(node, kReshaping)) return ofReshape(node, axis);
  if (hasTrait(node, kReduction)) return ofReduction(node, axis);
  switch (node.op()) {
    case BiasGelu:
    case FastGelu: return alikeIf(true);
    case Concat: return alikeIf(axis != read<AxisParams>(node).axis);
    case LayerNormalization:
    case RMSNormalization: return alikeIf(axis < read<NormParams>(node).axis);
    case Softmax:
    case LogSoftmax: return alikeIf(axis < read<SoftmaxParams>(node).axis);
    case Transpose: return Sources{{0, read<TransposeParams>(node).perm[axis]}};
    case Gemm:
    case MatMul: return ofProduct(node, fromEnd);
    case Attention:
    case MultiHeadAttention: return ofAttention(node, fromEnd);
    case Conv:
      if (axis == 0) return Sources{{0, 0}};
      if (axis > 1 || node.attributes().getInt("group", 1) != 1) return std::nullopt;
      return node.hasInput(2) ? Sources{{1, 0}, {2, 0}} : Sources{{1, 0}};
    default: return std::nullopt;
  }
}

}  // namespace onnxfold
