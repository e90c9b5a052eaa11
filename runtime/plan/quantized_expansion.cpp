// Keeps 8-bit data in 8 bits while it is only moved, and writes other operators on it as Q/DQ groups.

#include <algorithm>
#include <utility>

#include "core/base/checked.h"
#include "core/ops/op_info.h"
#include "core/ops/quantization.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/backend.h"
#include "runtime/plan/expander.h"

namespace onnxfold {
namespace {

/// Nodes between a DequantizeLinear and a QuantizeLinear.
constexpr int kLongestMove = 4;

/// One positive scale for all of a float tensor, so moderate that each byte comes back from float as it was.
std::optional<Quantization> plainQuantization(const Node* node) {
  const std::optional<Quantization> found = node != nullptr ? Quantization::perTensor(*node) : std::nullopt;
  const bool isPlain = found && isByte(found->type) && found->realType == ElementType::Float &&
                       found->scales.type() == ElementType::Float && found->scale() < 0x1p100 &&
                       found->params.precision == ElementType::Undefined && found->params.blockSize == 0;
  return isPlain ? found : std::nullopt;
}

/// How many of the node's first inputs it picks its result from, in a way that quantizing does not change.
size_t pickedInputs(const Node& node) {
  if (node.outputCount() != 1) return 0;
  if (node.is(Op::Concat)) return node.inputCount();
  return hasTrait(node, kReshaping) || node.is(Op::Transpose) || node.is(Op::Slice) || node.is(Op::DepthToSpace) ||
         node.is(Op::SpaceToDepth) || node.is(Op::MaxPool);
}

class QuantizedExpander final : public Expander {
 public:
  using Expander::Expander;

  Operands run() {
    if (isQuantize(&node_)) return earlierQuantizer();
    if (node_.is(Op::Resize)) return resize();
    for (size_t i = 0; i < node_.inputCount(); ++i) {
      if (node_.hasInput(i) && sizeOf(node_.input(i)) == 0) return {};
    }
    switch (node_.op()) {
      case Op::ConvInteger: return depthwise();
      case Op::QLinearAveragePool:
      case Op::QLinearGlobalAveragePool: return pool();
      case Op::QLinearSoftmax: return {quantized(make(Op::Softmax, {real(0)}, read<SoftmaxParams>(node_)), 3)};
      case Op::QLinearWhere: return {make(Op::Where, {&node_.input(0), requantized(1, 7), requantized(4, 7)})};
      case Op::QLinearConcat: {
        Operands parts;
        for (size_t i = 2; i < node_.inputCount(); i += 3) parts.push_back(requantized(i, 0));
        return {make(Op::Concat, parts, read<AxisParams>(node_))};
      }
      default: return {};
    }
  }

 private:
  /// The scale at `index`, and the zero point after it.
  Quantization quantizationAt(size_t index, ElementType type) const {
    const std::optional<Quantization> found = Quantization::ofInputs(node_, index, type);
    require(found && isByte(type) && found->scales.size() == 1 && found->scales.type() == ElementType::Float,
            "it needs bytes and one constant scale");
    return *found;
  }

  const Value* convert(Op op, const Value* value, const Quantization& with) {
    return make(op, {value, &scalar(ElementType::Float, with.scale()), &scalar(with.type, with.zeroPoint())});
  }

  const Value* real(size_t index) {
    require(node_.hasInput(index) && node_.input(index).type() == node_.output().type(), "its types differ");
    return convert(Op::DequantizeLinear, &node_.input(index), quantizationAt(index + 1, node_.input(index).type()));
  }
  const Value* quantized(const Value* value, size_t scale) {
    return quantize(*value, quantizationAt(scale, node_.output().type()), 0);
  }
  const Value* requantized(size_t index, size_t scale) { return quantized(real(index), scale); }

  /// Whether the value is dequantized, or picked from such values by nodes that nothing else reads so far.
  static bool wasBytes(const Value& value, int moves) {
    const Node* node = value.producer();
    if (node == nullptr || value.constant() != nullptr) return false;
    if (isDequantize(node)) return plainQuantization(node).has_value();
    // The QuantizeLinear is not in the graph yet.
    const size_t readers = moves == kLongestMove ? 0 : 1;
    const size_t count = moves > 0 && value.uses().size() == readers ? pickedInputs(*node) : 0;
    for (size_t i = 0; i < count; ++i) {
      if (!wasBytes(node->input(i), moves - 1)) return false;
    }
    return count > 0;
  }

  /// Quantizes before the last `moves` nodes, and not at all where that gives back the bytes that there were.
  const Value* quantize(const Value& value, const Quantization& to, int moves) {
    const Node* node = value.producer();
    if (isDequantize(node) || moves == 0) {
      const std::optional<Quantization> from = isDequantize(node) ? plainQuantization(node) : std::nullopt;
      const bool isSame =
          from && from->type == to.type && from->scale() == to.scale() && from->zeroPoint() == to.zeroPoint();
      return isSame ? &node->input(0) : convert(Op::QuantizeLinear, &value, to);
    }
    Operands inputs = node->inputs();
    for (size_t i = 0; i < pickedInputs(*node); ++i) inputs[i] = quantize(*inputs[i], to, moves - 1);
    addLike(*node, inputs);
    return settle()[0];
  }

  Operands earlierQuantizer() {
    const std::optional<Quantization> to = plainQuantization(&node_);
    if (!to || !wasBytes(node_.input(0), kLongestMove)) return {};
    // Each value is handed over once, so the bytes that there were need a second name.
    return {make(Op::Identity, {quantize(node_.input(0), *to, kLongestMove)})};
  }

  /// Of the numbers themselves.
  static Quantization unscaled(ElementType type) {
    return {type, ElementType::Float, Tensor::scalar(ElementType::Float, 1)};
  }

  Operands resize() {
    const Value& bytes = node_.input(0);
    const std::optional<ResizeParams> params = isByte(bytes.type()) ? tryRead<ResizeParams>(node_) : std::nullopt;
    if (!params || params->coordinates == ResizeParams::Coordinates::TfCropAndResize) return {};
    Operands inputs = node_.inputs();
    inputs[0] = convert(Op::DequantizeLinear, &bytes, unscaled(bytes.type()));
    addLike(node_, inputs);
    return {convert(Op::QuantizeLinear, settle()[0], unscaled(bytes.type()))};
  }

  /// A ConvInteger with one channel per group, in float, which holds its sums exactly.
  Operands depthwise() {
    constexpr int64_t kMaxTaps = (1 << 24) / (255 * 255);
    const auto params = read<ConvParams>(node_);
    const Shape filters = shapeOf(node_.input(1));
    if (params.group == 1 || filters[0] != params.group || elementCount(filters) > kMaxTaps * params.group ||
        filters[1] != 1)
      return {};
    const auto centered = [&](size_t index, const Shape& zeroShape) {
      const Value& bytes = node_.input(index);
      require(isByte(bytes.type()), "it needs bytes");
      const Value* numbers = convert(Op::DequantizeLinear, &bytes, unscaled(bytes.type()));
      if (!node_.hasInput(index + 2)) return numbers;
      require(node_.input(index + 2).type() == bytes.type(), "a zero point has another type");
      const Value* zeros = make(Op::Reshape, {&node_.input(index + 2)}, ReshapeParams{zeroShape});
      return make(Op::Sub, {numbers, make(Op::Cast, {zeros}, CastParams{ElementType::Float})});
    };
    Shape perFilter(filters.size(), 1);
    perFilter[0] = -1;
    const Value* sums = make(Op::Conv, {centered(0, {1}), centered(1, perFilter)}, params);
    return {make(Op::Cast, {sums}, CastParams{ElementType::Int32})};
  }

  Operands pool() {
    auto params = read<PoolParams>(node_);
    // It counts what overhangs, which AveragePool does not.
    if (params.countIncludePad && params.window.ceilMode) return {};
    const int64_t rank = *node_.input(0).rank();
    if (rank < 3) return {};
    const auto rotated = [&](const Value* value, int64_t by) {
      Ints perm(rank);
      for (int64_t axis = 1; axis < rank; ++axis) perm[axis] = (axis - 1 + by) % (rank - 1) + 1;
      return make(Op::Transpose, {value}, TransposeParams{perm});
    };
    const bool isChannelsLast = std::exchange(params.channelsLast, false);
    const Value* bytes = isChannelsLast ? rotated(&node_.input(0), rank - 2) : &node_.input(0);
    const Value* image = convert(Op::DequantizeLinear, bytes, quantizationAt(1, bytes->type()));
    const Value* means =
        quantized(make(node_.is(Op::QLinearAveragePool) ? Op::AveragePool : Op::GlobalAveragePool, {image}, params), 3);
    return {isChannelsLast ? rotated(means, 1) : means};
  }
};

}  // namespace

Operands expandQuantized(const Node& node, Graph& graph, const NodeEvaluator& evaluator) {
  return QuantizedExpander(node, graph, evaluator).run();
}

}  // namespace onnxfold
