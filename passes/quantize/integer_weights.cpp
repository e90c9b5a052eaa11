#include "core/tensor/transform.h"
#include "passes/quantize/quantize.h"

namespace onnxfold::quantize {
namespace {

using match::addReshape;

const Value& toFloat(const Value& value, Patch& patch) {
  return patch.add(Op::Cast, {&value}, CastParams{ElementType::Float});
}

/// Unsigned levels, as [rows, blocks, bytes]. A byte's high half holds the level that lies `distance` behind its low
/// one.
Tensor packed(const IntegerWeights& weights, int64_t distance) {
  const int64_t rows = weights.levels.dim(0), depth = weights.levels.dim(1), blocks = weights.scales.dim(1);
  const int64_t block = weights.format.block, bits = weights.format.bits, bytes = block * bits / 8;
  const auto pack = [=](std::span<const Tensor> inputs, std::span<std::byte> out) {
    const std::span<const int8_t> levels = inputs[0].values<int8_t>();
    auto next = out.begin();
    for (int64_t row = 0; row < rows; ++row) {
      const auto at = [&](int64_t column) {
        return (column < depth ? levels[row * depth + column] : 0) + (1 << (bits - 1));
      };
      for (int64_t start = 0; start < blocks * block; start += bits == 8 ? 1 : 2 * distance) {
        if (bits == 8) *next++ = static_cast<std::byte>(at(start));
        for (int64_t i = start; bits == 4 && i < start + distance; ++i)
          *next++ = static_cast<std::byte>(at(i) + 16 * at(i + distance));
      }
    }
  };
  return Tensor::lazy(ElementType::UInt8, {rows, blocks, bytes}, {weights.levels}, pack);
}

/// Only the rows that are picked are decoded, with operators that every runtime has.
const Value& tableRows(const Layer& layer, const IntegerWeights& weights, Patch& patch) {
  const auto pick = [&](const Tensor& table) -> const Value& {
    return patch.add(Op::Gather, {&patch.constant(table), &layer.data()});
  };
  const auto with = [&](Op op, const Value& value, double number) -> const Value& {
    return patch.add(op, {&value, &patch.scalar(ElementType::Float, number)});
  };
  if (weights.format.bits == 8)
    return patch.add(Op::Mul, {&toFloat(pick(weights.levels), patch), &pick(weights.scales)});
  const int64_t rank = *layer.data().rank();
  const Value& both = toFloat(pick(packed(weights, weights.format.block / 2)), patch);
  const Value& high = patch.add(Op::Floor, {&with(Op::Mul, both, 1.0 / 16)});
  const Value& low = patch.add(Op::Sub, {&both, &with(Op::Mul, high, 16)});
  const Value& levels = with(Op::Sub, patch.add(Op::Concat, {&low, &high}, AxisParams{rank + 1}), 8);
  Ints shape(rank, 0);
  shape.push_back(layer.depth());
  const Value& scales = pick(weights.scales.reshaped({layer.rows(), weights.scales.dim(1), 1}));
  return addReshape(patch, patch.add(Op::Mul, {&levels, &scales}), shape);
}

/// ONNX Runtime fuses these nodes into one.
const Value& dynamicProduct(const Value& data, const IntegerWeights& weights, Patch& patch) {
  NodeDraft draft = patch.draft(Op::DynamicQuantizeLinear, {&data});
  draft.outputs = 3;
  const Node& bytes = patch.addNode(std::move(draft));
  const Value& sums =
      patch.add(Op::MatMulInteger, {&bytes.output(0), &patch.constant(transposed(weights.levels, {1, 0})),
                                    &bytes.output(2), &patch.scalar(ElementType::Int8, 0)});
  const Value& scales = patch.constant(weights.scales.reshaped({weights.scales.size()}));
  return patch.add(Op::Mul, {&toFloat(sums, patch), &patch.add(Op::Mul, {&bytes.output(1), &scales})});
}

const Value& blockProduct(const Value& data, const IntegerWeights& weights, Patch& patch) {
  const WeightFormat& format = weights.format;
  if (patch.target().prefers(Form::ContribOps)) {
    constexpr int64_t kInt8Arithmetic = 4;
    NodeDraft draft =
        patch.draft(Op::MatMulNBits, {&data, &patch.constant(packed(weights, 1)), &patch.constant(weights.scales)});
    draft.attributes.setInt("K", weights.levels.dim(1)).setInt("N", weights.levels.dim(0)).setInt("bits", format.bits);
    draft.attributes.setInt("block_size", format.block).setInt("accuracy_level", kInt8Arithmetic);
    return patch.addNode(std::move(draft)).output();
  }
  const Tensor levels = transposed(weights.levels, {1, 0});
  const Value& real = patch.add(Op::DequantizeLinear,
                                {&patch.constant(format.bits == 4 ? converted(levels, ElementType::Int4) : levels),
                                 &patch.constant(transposed(weights.scales, {1, 0}))},
                                QuantizeParams{.axis = 0, .blockSize = format.block});
  return patch.add(Op::MatMul, {&data, &real});
}

Outcome writeLayer(const Plan& plan, const Node& node, Patch& patch) {
  const Precision precision = precisionOf(node, plan.mix);
  const auto layer = precision != Precision::Float && precision != Precision::Static8 ? Layer::of(node) : std::nullopt;
  if (!layer) return noMatch();
  const IntegerWeights& weights = plan.weightsOf(*layer);
  if (layer->kind == Layer::Kind::Table) return patch.replace(node, tableRows(*layer, weights, patch));
  const Value& data = layer->isImage() ? addReshape(patch, layer->data(), {0, layer->depth()}) : layer->data();
  const Value* result =
      precision == Precision::Dynamic8 ? &dynamicProduct(data, weights, patch) : &blockProduct(data, weights, patch);
  if (node.hasInput(2))
    result = &patch.add(Op::Add, {result, &patch.constant(Tensor::of({layer->rows()}, weights.bias))});
  if (!layer->isImage()) return patch.replace(node, *result);
  Ints shape(layer->weight.rank(), 1);
  shape[0] = 0;
  shape[1] = layer->rows();
  return patch.replace(node, addReshape(patch, *result, shape));
}

}  // namespace

Pass integerWeightsPass(const Plan& plan) {
  return {.name = "integer-weights",
          .phase = Phase::Quantize,
          .rules = {{"integer-weights",
                     {Op::Conv, Op::Gather, Op::Gemm, Op::MatMul},
                     std::bind_front(writeLayer, std::cref(plan))}}};
}

}  // namespace onnxfold::quantize
