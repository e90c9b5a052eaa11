#include "passes/quantize/layer.h"

#include <algorithm>

#include "core/tensor/transform.h"

namespace onnxfold::quantize {
namespace {

/// A smaller table is not worth the nodes that decode it.
constexpr int64_t kSmallestTable = 1 << 16;

/// A head that is tied to the embedding reads it through a Transpose.
Tensor weightIn(const Value& value) {
  const Node* transpose = value.producerIf(Op::Transpose);
  const Tensor* stored = transpose != nullptr ? transpose->constantInput(0) : value.constant();
  if (stored == nullptr || stored->type() != ElementType::Float || stored->size() == 0 || stored->rank() < 2) return {};
  return transpose != nullptr ? transposed(*stored, read<TransposeParams>(*transpose).perm) : *stored;
}

std::optional<Layer> convolution(const Node& node, const Tensor& weight) {
  const auto params = tryRead<ConvParams>(node);
  if (!params) return std::nullopt;
  Layer layer{&node, Layer::Kind::Conv, weight, 0, params->group};
  const Dims& shape = *node.input(0).shape();
  const bool isOnePixel = std::all_of(shape.begin() + 2, shape.end(), [](const Dim& size) { return size == 1; });
  if (layer.groups > 1 && layer.groups == layer.rows() && layer.groupChannels() == 1)
    layer.kind = Layer::Kind::Depthwise;
  if (isOnePixel && layer.groups == 1 && layer.taps() == 1 && !params->window.hasPads())
    layer.kind = Layer::Kind::Product;
  return layer;
}

std::optional<Layer> product(const Node& node, const Tensor& weight) {
  const auto params = read<GemmParams>(node);
  if (weight.rank() != 2 || params.transA || params.alpha != 1 || params.beta != 1) return std::nullopt;
  Layer layer{&node, Layer::Kind::Product, weight, params.transB ? 0 : 1};
  const Tensor* bias = node.constantInput(2);
  if (bias != nullptr && (bias->rank() == 0 || bias->dim(-1) != layer.rows() || bias->size() != layer.rows()))
    return std::nullopt;
  return layer;
}

/// From NCHW to NHWC, or back.
Ints channelsMoved(int64_t rank, bool toEnd) {
  Ints perm = {0};
  for (int64_t axis = 1; axis < rank; ++axis) perm.push_back(axis);
  std::rotate(perm.begin() + 1, toEnd ? perm.begin() + 2 : perm.end() - 1, perm.end());
  return perm;
}

}  // namespace

std::optional<Layer> Layer::of(const Node& node) {
  if (node.is(Op::Gather)) {
    const Tensor table = node.input(0).constant() != nullptr ? weightIn(node.input(0)) : Tensor();
    if (!table || table.rank() != 2 || table.size() < kSmallestTable || !node.input(1).rank() ||
        read<AxisParams>(node).axis != 0)
      return std::nullopt;
    return Layer{&node, Kind::Table, table};
  }
  if (!node.is(Op::Conv) && !node.is(Op::MatMul) && !node.is(Op::Gemm)) return std::nullopt;
  const Tensor weight = weightIn(node.input(1));
  if (!weight || node.input(0).rank() < 2 || node.input(0).constant() != nullptr ||
      (node.hasInput(2) && node.constantInput(2) == nullptr))
    return std::nullopt;
  return node.is(Op::Conv) ? convolution(node, weight) : product(node, weight);
}

std::vector<float> Layer::bias() const {
  return node->hasInput(2) ? node->constantInput(2)->toFloats() : std::vector<float>(rows());
}

Tensor Layer::matrix() const {
  if (rowAxis == 1) return transposed(weight, {1, 0});
  return (taps() > 1 ? transposed(weight, channelsMoved(weight.rank(), true)) : weight).reshaped({rows(), depth()});
}

Tensor Layer::asWeight(const Tensor& matrix) const {
  if (rowAxis == 1) return transposed(matrix, {1, 0});
  Shape shape = weight.shape();
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return transposed(matrix.reshaped(shape), channelsMoved(weight.rank(), false));
}

}  // namespace onnxfold::quantize
