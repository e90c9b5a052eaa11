#include "passes/layout/turn.h"

#include <algorithm>

#include "core/tensor/transform.h"
#include "passes/match/quantization.h"

namespace onnxfold::layout {
namespace {

using namespace match;

bool isReduction(const Node& node) { return node.op() != Op::Unknown && node.type().starts_with("Reduce"); }

bool isArgExtremum(const Node& node) { return node.is(Op::ArgMax) || node.is(Op::ArgMin); }

bool isSoftmax(const Node& node) { return node.is(Op::Softmax) || node.is(Op::LogSoftmax) || node.is(Op::Hardmax); }

bool isSingle(const Value& value) {
  return value.shape() && std::all_of(value.shape()->begin(), value.shape()->end(), [](Dim size) { return size == 1; });
}

/// A constant, or one that is stored quantized with one scale.
bool isWeight(const Value& value) {
  if (isDequantize(value.producer())) {
    const Node& dequantize = *value.producer();
    return value.soleUser() != nullptr && isSingle(dequantize.input(1)) && dequantize.constantInput(0) != nullptr &&
           isWeight(dequantize.input(0));
  }
  return mayRewriteConstant(value) && bitWidth(value.type()) >= 8;
}

const Value& turnWeight(Patch& patch, const Value& weight, const Ints& perm) {
  if (const Node* dequantize = weight.constant() == nullptr ? weight.producer() : nullptr) {
    return patch.addLike(*dequantize, dequantize->inputsWith(0, turnWeight(patch, dequantize->input(0), perm)))
        .output();
  }
  Shape shape = weight.constant()->shape();
  shape.insert(shape.begin(), perm.size() - shape.size(), 1);
  return patch.constant(transposed(weight.constant()->reshaped(shape), perm));
}

/// Whether the parameters of a node with one data input are known well enough to renumber them.
bool hasTurnableParams(const Node& node) {
  if (isQuantize(&node) || isDequantize(&node)) {
    const auto params = tryRead<QuantizeParams>(node);
    return params && params->blockSize == 0;
  }
  if (isReduction(node)) {
    const auto params = tryRead<ReduceParams>(node);
    return params && !params->axes.empty();
  }
  if (isSoftmax(node)) return !read<SoftmaxParams>(node).coversTrailingAxes;
  switch (node.op()) {
    case Op::Pad: {
      const auto params = tryRead<PadParams>(node);
      return params && toNumbers(params->begin) && toNumbers(params->end);
    }
    case Op::Slice: {
      const auto params = tryRead<SliceParams>(node);
      return params && std::all_of(params->axes.begin(), params->axes.end(), [](const SliceParams::Axis& axis) {
               return axis.start.isConstant() && axis.end.isConstant();
             });
    }
    case Op::Split: {
      const auto params = tryRead<SplitParams>(node);
      return params && (node.inputCount() == 1 || node.opset() >= 13);
    }
    case Op::Resize: {
      const auto params = tryRead<ResizeParams>(node);
      return params && params->roi.empty() && (params->scales.empty() || params->sizes.empty()) &&
             (toNumbers(params->sizes) || lastSize(node.input(3)) == node.input(0).rank());
    }
    case Op::Tile: return node.opset() >= 6 && node.input(1).facts().ints();
    case Op::Gather: return node.input(1).rank() && *node.input(1).rank() <= 1;
    default: return isArgExtremum(node) || node.is(Op::QLinearSigmoid) || node.is(Op::QLinearLeakyRelu);
  }
}

/// The inputs that line up with the output, axis by axis. Empty if the node depends on the order of its axes.
std::vector<size_t> alignedInputs(const Node& node) {
  if (node.is(Op::QLinearAdd) || node.is(Op::QLinearMul)) return {0, 3};
  if (hasTurnableParams(node)) return {0};
  const bool elementwise = hasTrait(node, kElementwise) && !hasTrait(node, kRandom) && node.outputCount() == 1 &&
                           !node.is(Op::CastLike) && !isQuantize(&node) && !isDequantize(&node) &&
                           isStandardDomain(node.domain());
  std::vector<size_t> indices;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.is(Op::Concat) || (node.is(Op::QLinearConcat) && i % 3 == 2) ||
        (elementwise && node.hasInput(i) && !isSingle(node.input(i)))) {
      indices.push_back(i);
    }
  }
  return indices;
}

Ints droppedAxesOf(const Node& node) {
  if (isReduction(node) && !read<ReduceParams>(node).keepDims) return read<ReduceParams>(node).axes;
  if (isArgExtremum(node) && !read<ArgParams>(node).keepDims) return {read<ArgParams>(node).axis};
  if (node.is(Op::Gather) && node.input(1).rank() == 0) return {read<AxisParams>(node).axis};
  return {};
}

const Node& addWithAxis(Patch& patch, const Node& node, const Operands& inputs, int64_t axis) {
  return patch.addNode(
      {node.op(), node.opset(), inputs, Attributes(node.attributes()).setInt("axis", axis), {}, node.outputCount()});
}

const Node& addTurnedResize(Patch& patch, const Node& node, const Value& data, const Ints& perm) {
  auto params = read<ResizeParams>(node);
  if (!params.scales.empty()) params.scales = permuted(params.scales, perm);
  if (!params.sizes.empty()) params.sizes = permuted(params.sizes, perm);
  if (toNumbers(params.sizes)) return patch.addNode(Op::Resize, {&data}, params);
  Ints picks = perm;
  const Ints axes = node.attributes().getInts("axes");
  for (size_t i = 0; i < axes.size(); ++i) picks[inverse(perm)[(axes[i] + std::ssize(perm)) % std::ssize(perm)]] = i;
  const Value& sizes = patch.add(Op::Gather, {&node.input(3), &patch.list(picks)}, AxisParams{0});
  return patch.addNode(Op::Resize, {&data, nullptr, nullptr, &sizes}, params);
}

}  // namespace

std::optional<Turnable> Turnable::of(const Node& node) {
  if (!node.hasInput(0) || node.outputCount() == 0 || !node.input(0).rank() || !node.output().rank()) return {};
  const std::vector<size_t> aligned = alignedInputs(node);
  if (aligned.empty()) return {};
  Turnable result{&node};
  result.droppedAxes = droppedAxesOf(node);
  result.rank = *node.output().rank() + std::ssize(result.droppedAxes);
  if (result.rank < 2) return {};
  for (const size_t index : aligned) {
    const Value& input = node.input(index);
    if (isWeight(input) && input.rank() <= result.rank) {
      result.weightInputs.push_back(index);
    } else if (input.constant() == nullptr && input.rank() == result.rank) {
      result.dataInputs.push_back(index);
    } else {
      return {};
    }
  }
  return result;
}

bool Turnable::allows(const Ints& perm) const {
  if (std::ssize(perm) != rank) return false;
  if (isSoftmax(*node)) return node->opset() >= 13 || perm.back() == rank - 1;
  if (!node->is(Op::Resize)) return true;
  // Runtimes resize only the axes after batch and channels, or are slow with others.
  const auto params = read<ResizeParams>(*node);
  const auto stays = [&](int64_t axis) {
    return params.scales.empty() ? params.sizes[axis] == (*node->input(0).shape())[axis] : params.scales[axis] == 1;
  };
  // They interpolate along all of those, and a NaN spreads even along one that keeps its size.
  const bool blendsAlike = params.mode == ResizeParams::Mode::Nearest || perm[0] + perm[1] == 1 ||
                           std::none_of(perm.begin() + 2, perm.end(), stays);
  return (rank == 4 || rank == 5) && stays(perm[0]) && stays(perm[1]) && blendsAlike;
}

const Node& Turnable::addTurned(Patch& patch, Operands inputs, const Ints& perm) const {
  for (const size_t index : weightInputs) inputs[index] = &turnWeight(patch, node->input(index), perm);
  const Ints newAxis = inverse(perm);
  if (isQuantize(node) || isDequantize(node)) {
    const std::optional<int64_t> axis = read<QuantizeParams>(*node).axis;
    return axis ? addWithAxis(patch, *node, inputs, newAxis[*axis]) : patch.addLike(*node, inputs);
  }
  if (isReduction(*node)) {
    // Kernels add in another order along another axis.
    if (!node->is(Op::ReduceMax) && !node->is(Op::ReduceMin)) patch.changesRoundingOf(node->output());
    auto params = read<ReduceParams>(*node);
    params.axes = permuted(newAxis, params.axes);
    std::sort(params.axes.begin(), params.axes.end());
    return patch.addNode(node->op(), {inputs[0]}, params);
  }
  if (isArgExtremum(*node)) return addWithAxis(patch, *node, inputs, newAxis[read<ArgParams>(*node).axis]);
  if (isSoftmax(*node)) return addWithAxis(patch, *node, inputs, newAxis[read<SoftmaxParams>(*node).axis]);
  switch (node->op()) {
    case Op::Concat:
    case Op::QLinearConcat:
    case Op::Gather: return addWithAxis(patch, *node, inputs, newAxis[read<AxisParams>(*node).axis]);
    case Op::Split: return addWithAxis(patch, *node, inputs, newAxis[read<SplitParams>(*node).axis]);
    case Op::Resize: return addTurnedResize(patch, *node, *inputs[0], perm);
    case Op::Tile:
      return patch.addLike(*node, {inputs[0], &patch.list(permuted(*node->input(1).facts().ints(), perm))});
    case Op::Slice: {
      auto params = read<SliceParams>(*node);
      for (SliceParams::Axis& axis : params.axes) axis.axis = newAxis[axis.axis];
      return patch.addNode(Op::Slice, {inputs[0]}, params);
    }
    case Op::Pad: {
      auto params = read<PadParams>(*node);
      params.begin = permuted(params.begin, perm);
      params.end = permuted(params.end, perm);
      return patch.addNode(Op::Pad, params.value ? Operands{inputs[0]} : Operands{inputs[0], nullptr, inputs[2]},
                           params);
    }
    default: return patch.addLike(*node, inputs);
  }
}

}  // namespace onnxfold::layout
