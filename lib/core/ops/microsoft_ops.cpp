// ONNX Runtime's com.microsoft operators.
#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/microsoft_params.h"
#include "core/ops/nn_params.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"

namespace onnxfold {
namespace {

void inferQLinearBinary(const OpView& view, std::span<Facts> outputs) {
  for (const size_t input : {1, 2, 4, 5, 6, 7}) requireOneElement(view, input);
  for (const size_t input : {2, 3, 5, 7}) requireSameType(view, 0, input);
  setOutput(outputs, 0, view.input(0).type, broadcastInputs(view, {0, 3}));
}

void inferQLinearWhere(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, view.input(1).type, broadcastInputs(view, {0, 1, 4}));
}

void inferQLinearConcat(const OpView& view, std::span<Facts> outputs) {
  require(view.inputCount() >= 5 && view.inputCount() % 3 == 2, "each tensor must come with its scale and zero point");
  setOutput(outputs, 0, view.input(2).type, concatenatedShape(view, 2, 3));
}

void inferQLinearSoftmax(const OpView& view, std::span<Facts> outputs) {
  tryRead<SoftmaxParams>(view);
  likeFirstInput(view, outputs);
}

void inferRotary(const OpView& view, std::span<Facts> outputs) {
  read<RotaryParams>(view);
  require(view.has(1) && view.has(2) && view.has(3), "it needs positions, cosines and sines");
  const int64_t rank = view.input(0).rank().value_or(4);
  require(rank == 3 || rank == 4, "the input must have rank 3 or 4");
  likeFirstInput(view, outputs);
}

void inferBiasGelu(const OpView& view, std::span<Facts> outputs) {
  const auto width = view.input(0).dim(-1);
  if (view.has(1) && width) unify(shapeOfRank(view, 1, 1)[0], *width, "the bias's size and the input's last one");
  likeFirstInput(view, outputs);
}

void inferQGemm(const OpView& view, std::span<Facts> outputs) {
  checkZeroPoints(view);
  requireType(view, 6, ElementType::Int32);
  setOutput(outputs, 0, view.has(8) ? view.input(8).type : ElementType::Float, gemmShape(view, 3, 6));
}

/// transBatch moves the first axis behind the batch axes; trans then swaps the last two.
std::optional<Dims> fusedOperand(const OpView& view, size_t input, char letter) {
  std::optional<Dims> shape = view.input(input).shape;
  if (!shape || shape->size() < 2) return shape;
  if (view.attributes().getFlag(cat("transBatch", letter), false))
    std::rotate(shape->begin(), shape->begin() + 1, shape->end() - 1);
  if (view.attributes().getFlag(cat("trans", letter), false)) std::iter_swap(shape->end() - 2, shape->end() - 1);
  return shape;
}

void inferFusedMatMul(const OpView& view, std::span<Facts> outputs) {
  requireSameType(view, 0, 1);
  setOutput(outputs, 0, view.input(0).type, matMulShape(fusedOperand(view, 0, 'A'), fusedOperand(view, 1, 'B')));
}

/// Input 2 is a scale, which has the output's type.
void inferScaledMatMul(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, view.input(2).type, matMulShape(view.input(0).shape, view.input(1).shape));
}

void inferMatMulNBits(const OpView& view, std::span<Facts> outputs) {
  const int64_t inner = view.attributes().getInt("K"), columns = view.attributes().getInt("N");
  require(inner >= 0 && columns >= 0, "K and N are ", inner, " and ", columns, ", but cannot be negative");
  setOutput(outputs, 0, view.input(0).type, matMulShape(view.input(0).shape, Dims{inner, columns}));
}

void inferSkipNorm(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  requireMinimumRank(view, 0, 2);
  likeFirstInput(view, outputs);
  std::optional<Dims> statistics = input.shape;
  if (statistics) statistics->back() = 1;
  setOutput(outputs, 1, ElementType::Float, statistics);
  setOutput(outputs, 2, ElementType::Float, statistics);
  setOutput(outputs, 3, input.type, input.shape);
}

void inferEmbedLayerNorm(const OpView& view, std::span<Facts> outputs) {
  const Dims ids = shapeOfRank(view, 0, 2);
  const Dims shape = {ids[0], ids[1], shapeOfRank(view, 2, 2)[1]};
  setOutput(outputs, 0, view.input(2).type, shape);
  setOutput(outputs, 1, ElementType::Int32, Dims{ids[0]});
  setOutput(outputs, 2, view.input(2).type, shape);
}

int64_t headCount(const OpView& view) {
  const int64_t heads = view.attributes().getInt("num_heads");
  require(heads >= 1, "num_heads is ", heads, ", but must be at least 1");
  return heads;
}

/// Attention and QAttention, which project their input themselves.
void inferProjectingAttention(const OpView& view, std::span<Facts> outputs) {
  const bool quantized = view.op() == Op::QAttention;
  const ElementType type = view.input(quantized ? 2 : 0).type;
  const int64_t heads = headCount(view);
  const Dims input = shapeOfRank(view, 0, 3), weight = shapeOfRank(view, 1, 2);
  unify(input[2], weight[0], "the input's last size and the weight's rows");
  const Ints sizes = view.attributes().getInts("qkv_hidden_sizes");
  require(sizes.empty() || (sizes.size() == 3 && sizes[2] >= 0), "qkv_hidden_sizes is ", sizes,
          ", but needs three sizes");
  const Dim width = sizes.empty() ? floorDiv(weight[1], 3) : sizes[2];
  setOutput(outputs, 0, type, Dims{input[0], input[1], width});
  const size_t past = quantized ? 8 : 4;
  const Dim before = view.has(past) ? shapeOfRank(view, past, 5)[3] : 0;
  const bool shared = view.attributes().getFlag("past_present_share_buffer", false);
  setOutput(outputs, 1, type, Dims{2, input[0], heads, shared ? before : before + input[1], floorDiv(width, heads)});
}

double projectingAttentionFlops(const OpView& view, std::span<const Facts> outputs) {
  const Dims& shape = *outputs[0].shape;
  const auto length = static_cast<double>(shape[1].value());
  return 2 * static_cast<double>(shape[0].value()) * length * countOf(view.input(1)) + 4 * countOf(outputs[0]) * length;
}

/// A key or a value of MultiHeadAttention as [batch, heads, length, head size], the past included.
Dims presentShape(const OpView& view, size_t input, int64_t heads) {
  const auto rank = view.has(input) ? view.input(input).rank() : std::nullopt;
  if (rank != 3 && rank != 4) return freshDims(4);
  const Dims& shape = *view.input(input).shape;
  // Operands that are split into heads stand for a cache, so what a past adds to them is not specified.
  if (rank == 4) return {shape[0], shape[1], view.has(input + 5) ? Dim::fresh() : shape[2], shape[3]};
  const Dim before = view.has(input + 5) ? shapeOfRank(view, input + 5, 4)[2] : 0;
  return {shape[0], heads, view.has(8) ? before : before + shape[1], floorDiv(shape[2], heads)};
}

void inferMultiHeadAttention(const OpView& view, std::span<Facts> outputs) {
  const Facts& query = view.input(0);
  const int64_t heads = headCount(view);
  requireMinimumRank(view, 0, 3);
  const Dims sizes = query.shape.value_or(freshDims(3));
  const Dims value = presentShape(view, 2, heads);
  const Dim packedWidth = !query.shape ? Dim::fresh() : sizes.size() == 5 ? sizes[2] * sizes[4] : sizes[2];
  setOutput(outputs, 0, query.type, Dims{sizes[0], sizes[1], view.has(2) ? value[3] * heads : packedWidth});
  setOutput(outputs, 1, query.type, presentShape(view, 1, heads));
  setOutput(outputs, 2, query.type, value);
  setOutput(outputs, 3, query.type, Dims{sizes[0], heads, sizes[1], view.has(8) ? Dim::fresh() : value[2]});
}

double multiHeadAttentionFlops(const OpView& view, std::span<const Facts> outputs) {
  const auto length = presentShape(view, 1, headCount(view))[2].constant();
  return 4 * countOf(outputs[0]) * static_cast<double>(length.value_or(outputs[0].dim(1)->value()));
}

/// The present is as long as the past if that has room, and else as the total that is given.
void inferGroupQueryAttention(const OpView& view, std::span<Facts> outputs) {
  using enum GroupQueryParams::Input;
  const auto params = read<GroupQueryParams>(view);
  require(view.has(Lengths) && view.has(Total), "it needs seqlens_k and total_sequence_length");
  const ElementType type = view.input(Queries).type;
  const Dims query = shapeOfRank(view, Queries, 3);
  const Dim size = floorDiv(query[2], params.heads + (view.has(Keys) ? 0 : 2 * params.keyValueHeads));
  setOutput(outputs, 0, type, Dims{query[0], query[1], size * params.heads});
  const auto total = view.input(Total).ints();
  const auto past = view.has(PastKeys) ? shapeOfRank(view, PastKeys, 4)[2].constant() : 0;
  const Dim length = total && total->size() == 1 && past ? Dim(std::max(total->front(), *past)) : Dim::fresh();
  for (const size_t index : {1, 2}) {
    const bool isKnown = !params.isExtended;
    setOutput(outputs, index, view.has(PastKeys) ? view.input(PastKeys).type : type,
              isKnown ? Dims{query[0], params.keyValueHeads, length, size} : freshDims(4));
  }
}

double groupQueryFlops(const OpView& /*view*/, std::span<const Facts> outputs) {
  return 4 * countOf(outputs[0]) *
         static_cast<double>(outputs[outputs.size() > 1 ? 1 : 0].dim(-2)->constant().value_or(1));
}

void inferGatherBlockQuantized(const OpView& view, std::span<Facts> outputs) {
  require(view.has(1) && view.has(2), "it needs indices and scales");
  const auto params = tryRead<BlockGatherParams>(view);
  std::optional<Dims> shape = params && view.input(1).shape ? view.input(0).shape : std::nullopt;
  if (shape) {
    shape->back() = shape->back() * params->perByte;
    const auto place = shape->erase(shape->begin() + params->gatherAxis);
    shape->insert(place, view.input(1).shape->begin(), view.input(1).shape->end());
  }
  setOutput(outputs, 0, view.input(2).type, shape);
}

}  // namespace

void addMicrosoftOps(OpTable& table) {
  using enum Op;
  table.add(FusedConv, {inferConv, kConvolution | kDotProduct, convFlops});
  table.add(FusedMatMul, {inferFusedMatMul, kDotProduct, matrixFlops});
  table.add({BiasGelu, FastGelu}, {inferBiasGelu, kWellConditioned});
  table.add(MsRotaryEmbedding, {inferRotary, 0, flopsPerElement<3>});
  table.add({SkipLayerNormalization, SkipSimplifiedLayerNormalization},
            {inferSkipNorm, kSeveralOutputs, flopsPerElement<8>});
  table.add(EmbedLayerNormalization, {inferEmbedLayerNorm, kSeveralOutputs, flopsPerElement<9>});
  table.add({MsAttention, QAttention}, {inferProjectingAttention, kSeveralOutputs, projectingAttentionFlops});
  table.add(MultiHeadAttention,
            {inferMultiHeadAttention, kSeveralOutputs | kComposite | kNarrowsRange, multiHeadAttentionFlops});
  table.add(GroupQueryAttention, {inferGroupQueryAttention, kSeveralOutputs, groupQueryFlops});

  table.add(MsQuantizeLinear, {inferQuantize, kQuantizes | kBreaksTies, nullptr, quantizerAxes});
  table.add(MsDequantizeLinear, {inferDequantize, kDequantizes, nullptr, quantizerAxes});
  table.add({QLinearAdd, QLinearMul}, {inferQLinearBinary, kRequantizes, nullptr, alignedInputs<0, 3>});
  table.add({QLinearLeakyRelu, QLinearSigmoid}, {likeFirstInput, kRequantizes, nullptr, alignedInputs<0>});
  table.add(QLinearWhere, {inferQLinearWhere, kRequantizes});
  table.add(QLinearConcat, {inferQLinearConcat, kRequantizes, noFlops, concatAxes});
  table.add(QLinearSoftmax, {inferQLinearSoftmax, kRequantizes, flopsPerElement<5>});
  table.add(QLinearAveragePool, {inferPool, kPool | kRequantizes, poolFlops}).inputs = {.zeroPoint = 2};
  table.add(QLinearGlobalAveragePool, {inferGlobalPool, kRequantizes, flopsPerInput});
  table.add(QGemm, {inferQGemm, kRequantizes, matrixFlops}).inputs = {.weight = 3, .bias = 6, .zeroPoint = 2};
  table.add({DynamicQuantizeMatMul, MatMulIntegerToFloat}, {inferScaledMatMul, 0, matrixFlops});
  table.add(MatMulNBits, {inferMatMulNBits, 0, matrixFlops});
  table.add(GatherBlockQuantized, {inferGatherBlockQuantized, 0, noFlops});
  table.add(DynamicQuantizeLSTM, {inferRecurrent, kSeveralOutputs, recurrentFlops});
}

}  // namespace onnxfold
