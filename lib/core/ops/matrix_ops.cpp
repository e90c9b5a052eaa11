// Matrix products, and the layers that are made of them: attention and recurrent ones.
#include <map>

#include "core/ops/families.h"
#include "core/ops/math_params.h"
#include "core/ops/nn_params.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"

namespace onnxfold {
namespace {

double numberAt(const Facts& facts, int64_t axis) { return static_cast<double>(facts.dim(axis).value_or(0).value()); }

ElementType productType(const OpView& view) {
  requireSameType(view, 0, 1);
  return view.input(view.input(0).type == ElementType::Undefined ? 1 : 0).type;
}

void inferMatMul(const OpView& view, std::span<Facts> outputs) {
  if (view.op() != Op::MatMul) checkZeroPoints(view);
  const bool quantized = view.op() == Op::QLinearMatMul;
  const ElementType type = quantized                 ? view.input(7).type
                           : view.op() == Op::MatMul ? productType(view)
                                                     : ElementType::Int32;
  setOutput(outputs, 0, type, matMulShape(view.input(0).shape, view.input(quantized ? 3 : 1).shape));
}

/// From opset 29 on, Gemm's first operand may be a vector or a stack of matrices.
std::optional<Dims> stackedGemmShape(const OpView& view) {
  std::optional<Dims> left = view.input(0).shape;
  Dims right = shapeOfRank(view, 1, 2);
  const auto params = read<GemmParams>(view);
  if (left && left->size() > 1 && params.transA) std::swap(left->back(), (*left)[left->size() - 2]);
  if (params.transB) std::swap(right[0], right[1]);
  std::optional<Dims> shape = matMulShape(left, right);
  if (shape && view.has(2) && view.input(2).shape) requireBroadcastsTo(*view.input(2).shape, *shape, "the bias");
  return shape;
}

void inferGemm(const OpView& view, std::span<Facts> outputs) {
  requireSameType(view, 1, 2);
  const bool mayStack = view.op() == Op::Gemm && view.opset() >= 29;
  setOutput(outputs, 0, productType(view), mayStack ? stackedGemmShape(view) : gemmShape(view, 1, 2));
}

std::map<int64_t, Dim> labelSizes(const OpView& view, const EinsumParams& params) {
  std::map<int64_t, Dim> sizes;
  for (size_t i = 0; i < params.inputs.size(); ++i) {
    const Dims shape = shapeOfRank(view, i, std::ssize(params.inputs[i]));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& size = sizes.emplace(params.inputs[i][axis], 1).first->second;
      size = broadcastShapes({size}, {shape[axis]})[0];
    }
  }
  return sizes;
}

void inferEinsum(const OpView& view, std::span<Facts> outputs) {
  outputs[0].type = view.input(0).type;
  const auto params = tryRead<EinsumParams>(view);
  if (!params) return;
  const auto sizes = labelSizes(view, *params);
  outputs[0].shape.emplace();
  for (const int64_t label : params->output) {
    require(sizes.contains(label), "equation's output has a letter that no input has");
    outputs[0].shape->push_back(sizes.at(label));
  }
}

double einsumFlops(const OpView& view, std::span<const Facts> /*outputs*/) {
  auto flops = static_cast<double>(view.inputCount());
  for (const auto& [label, size] : labelSizes(view, read<EinsumParams>(view)))
    flops *= static_cast<double>(size.value());
  return flops;
}

/// Q, K or V as [batch, heads, length, head size], whether it has that rank or 3.
Dims byHeads(const OpView& view, size_t input, int64_t heads, std::string_view attribute) {
  if (view.input(input).rank() != 3) return shapeOfRank(view, input, 4);
  const Dims& shape = *view.input(input).shape;
  require(heads > 0, "inputs of rank 3 need ", attribute);
  require(!shape[2].isConstant() || shape[2].value() % heads == 0, attribute, " is ", heads, ", which does not divide ",
          shape[2].value());
  return {shape[0], heads, shape[1], floorDiv(shape[2], heads)};
}

struct AttentionSizes {
  explicit AttentionSizes(const OpView& view) {
    const auto params = read<AttentionParams>(view);
    query = byHeads(view, 0, params.queryHeads, "q_num_heads");
    key = byHeads(view, 1, params.keyValueHeads, "kv_num_heads");
    value = byHeads(view, 2, params.keyValueHeads, "kv_num_heads");
    if (const auto rank = view.input(0).rank()) {
      for (const size_t input : {1, 2}) shapeOfRank(view, input, *rank);
    }
    unify(query[0], unify(key[0], value[0], "the batch sizes of K and V"), "the batch sizes of Q and K");
    const Dim groups = unify(key[1], value[1], "the heads of K and V");
    if (groups.isConstant() && query[1].isConstant()) {
      require(groups.value() > 0 && query[1].value() % groups.value() == 0, "the ", query[1].value(),
              " heads of Q are no multiple of the ", groups.value(), " of K");
    }
    unify(query[3], key[3], "the head sizes of Q and K");
    key[2] = value[2] =
        unify(key[2], value[2], "the lengths of K and V") + (view.has(4) ? shapeOfRank(view, 4, 4)[2] : 0);
  }

  /// The last two with the past before them.
  Dims query, key, value;
};

void inferAttention(const OpView& view, std::span<Facts> outputs) {
  const ElementType type = view.input(0).type;
  requireSameType(view, 0, 1);
  const auto [query, key, value] = AttentionSizes(view);
  outputs[0].type = type;
  if (view.input(0).rank() == 3) outputs[0].shape = Dims{query[0], query[2], query[1] * value[3]};
  if (view.input(0).rank() == 4) outputs[0].shape = Dims{query[0], query[1], query[2], value[3]};
  setOutput(outputs, 1, type, key);
  setOutput(outputs, 2, view.input(2).type, value);
  setOutput(outputs, 3, type, Dims{query[0], query[1], query[2], key[2]});
}

double attentionFlops(const OpView& view, std::span<const Facts> outputs) {
  return 2 * (countOf(view.input(0)) + countOf(outputs[0])) * static_cast<double>(AttentionSizes(view).key[2].value());
}

void checkRecurrentWeights(const OpView& view, const Dim& inputSize, int64_t directions, const Dim& hidden) {
  const int64_t gates = view.op() == Op::RNN ? 1 : view.op() == Op::GRU ? 3 : 4;
  for (const size_t input : {1, 2}) {
    const Dims shape = shapeOfRank(view, input, 3);
    const bool transposed = view.op() == Op::DynamicQuantizeLSTM;
    unify(shape[0], directions, "a weight's first size and the number of directions");
    unify(shape[transposed ? 2 : 1], hidden * gates, "a weight's rows and those that hidden_size asks for");
    unify(shape[transposed ? 1 : 2], input == 1 ? inputSize : hidden,
          "a weight's columns and the size of what it multiplies");
  }
}

}  // namespace

std::optional<Dims> matMulShape(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b) return std::nullopt;
  require(!a->empty() && !b->empty(), "a scalar is no operand of a matrix product");
  const bool rows = a->size() > 1, columns = b->size() > 1;
  if (provablyDifferent(a->back(), (*b)[b->size() - (columns ? 2 : 1)])) {
    badInput("the inner sizes of ", toString(*a), " and ", toString(*b), " differ");
  }
  Dims shape =
      broadcastShapes(Dims(a->begin(), a->end() - (rows ? 2 : 1)), Dims(b->begin(), b->end() - (columns ? 2 : 1)));
  if (rows) shape.push_back((*a)[a->size() - 2]);
  if (columns) shape.push_back(b->back());
  return shape;
}

Dims gemmShape(const OpView& view, size_t b, size_t bias) {
  Dims left = shapeOfRank(view, 0, 2), right = shapeOfRank(view, b, 2);
  if (view.attributes().getFlag("transA", false)) std::swap(left[0], left[1]);
  if (view.attributes().getFlag("transB", false)) std::swap(right[0], right[1]);
  Dims shape = *matMulShape(left, right);
  if (view.has(bias) && view.input(bias).shape) requireBroadcastsTo(*view.input(bias).shape, shape, "the bias");
  return shape;
}

void checkZeroPoints(const OpView& view) {
  const bool hasScales = view.op() != Op::ConvInteger && view.op() != Op::MatMulInteger;
  requireSameType(view, 0, 2);
  requireSameType(view, hasScales ? 3 : 1, hasScales ? 5 : 3);
}

double matrixFlops(const OpView& view, std::span<const Facts> outputs) {
  const bool transposed = view.attributes().getFlag("transA", false) && view.input(0).rank() > 1;
  return 2 * countOf(outputs[0]) * numberAt(view.input(0), transposed ? -2 : -1);
}

void inferRecurrent(const OpView& view, std::span<Facts> outputs) {
  const ElementType type = view.input(0).type;
  for (Facts& output : outputs) output.type = type;
  const auto params = tryRead<RecurrentParams>(view);
  if (!params) return;
  const Dims x = shapeOfRank(view, 0, 3);
  const int64_t directions = params->direction == RecurrentParams::Direction::Bidirectional ? 2 : 1;
  const Dim hidden = params->hiddenSize;
  checkRecurrentWeights(view, x[2], directions, hidden);
  outputs[0].shape = params->batchFirst ? Dims{x[0], x[1], directions, hidden} : Dims{x[0], directions, x[1], hidden};
  const Dims state = params->batchFirst ? Dims{x[0], directions, hidden} : Dims{directions, x[1], hidden};
  setOutput(outputs, 1, type, state);
  setOutput(outputs, 2, type, state);
}

double recurrentFlops(const OpView& view, std::span<const Facts> /*outputs*/) {
  const Facts& x = view.input(0);
  return 2 * numberAt(x, 0) * numberAt(x, 1) * (countOf(view.input(1)) + countOf(view.input(2)));
}

void addMatrixOps(OpTable& table) {
  using enum Op;
  using enum Feature;
  constexpr uint32_t kLayer = kDotProduct | kFloat16Safe | kNarrowsRange;
  table.add(MatMul, {inferMatMul, kLayer, matrixFlops}).integerForm = QLinearMatMul;
  table.add(MatMulInteger, {inferMatMul, 0, matrixFlops}).inputs = {.zeroPoint = 2};
  table.add(QLinearMatMul, {inferMatMul, kRequantizes, matrixFlops}).inputs = {.weight = 3, .zeroPoint = 2};
  table.add(Gemm, {inferGemm, kLayer, matrixFlops, nullptr, {{7, NumpyBroadcast}, {11, OptionalBias}}}).integerForm =
      QGemm;
  table.add(FusedGemm, {inferGemm, kDotProduct, matrixFlops});
  table.add(Einsum, {inferEinsum, kDotProduct | kFloat16Safe, einsumFlops});
  table.add(Attention, {inferAttention, kSeveralOutputs | kComposite | kFloat16Safe | kNarrowsRange, attentionFlops});
  table.add(
      {RNN, GRU, LSTM},
      {inferRecurrent, kSeveralOutputs | kComposite | kFloat16Safe, recurrentFlops, nullptr, {{7, PlainOutputs}}});
}

}  // namespace onnxfold
