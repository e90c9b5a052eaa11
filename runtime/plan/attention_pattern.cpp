#include "runtime/plan/attention_pattern.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "core/ops/scalars.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

constexpr int kLongestChain = 10;

struct Scaled {
  const Value* value;
  float factor;
};

/// If the node multiplies by a finite constant, what it multiplies.
std::optional<Scaled> readScaling(const Node* node) {
  if (!node || (!node->is(Op::Mul) && !node->is(Op::Div))) return std::nullopt;
  const size_t side = node->is(Op::Mul) && scalarOf(node->input(0)) ? 1 : 0;
  const std::optional<double> constant = scalarOf(node->input(1 - side));
  if (!constant || shapeOf(node->input(side)) != shapeOf(node->output())) return std::nullopt;
  const auto factor = static_cast<float>(node->is(Op::Mul) ? *constant : 1 / *constant);
  return std::isnormal(factor) ? std::optional(Scaled{&node->input(side), factor}) : std::nullopt;
}

/// Whether the node hands on its input's rows as they are.
bool onlyRelabels(const Node& node) {
  const bool relabels = node.is(Op::Reshape) || node.is(Op::Identity) || node.is(Op::Cast);
  return relabels && node.input(0).type() == node.output().type() && node.input(0).rank() >= 2 &&
         node.output().rank() >= 2 && shapeOf(node.input(0)).back() == shapeOf(node.output()).back();
}

int64_t rowsOf(const Shape& matrices) { return matrices.end()[-2]; }

/// The operand's matrices, one for each of those of `product`.
Layout broadcastMatrices(const Layout& operand, Shape product) {
  std::copy_n(operand.shape.end() - 2, 2, product.end() - 2);
  return operand.broadcastTo(product);
}

/// With one more axis before those of the matrices.
Layout withParts(Layout layout, int64_t count, int64_t stride) {
  layout.shape.insert(layout.shape.end() - 2, count);
  layout.strides.insert(layout.strides.end() - 2, stride);
  return layout;
}

std::optional<AttentionPattern> traceScores(const Value& value, int depth);

std::optional<AttentionPattern> traceMasked(const Node& node, size_t side, AttentionPattern::Mask mask, int depth) {
  if (shapeOf(node.input(side)) != mask.scores) return std::nullopt;
  std::optional<AttentionPattern> scores = traceScores(node.input(side), depth);
  if (!scores || scores->masks.size() == AttentionPattern::kMaxMasks) return std::nullopt;
  scores->masks.push_back(std::move(mask));
  return scores;
}

std::optional<AttentionPattern> traceScores(const Value& value, int depth) {
  const Node* node = value.producer();
  if (!node || !value.soleUser() || value.constant() || !holdsFloats(value) || --depth < 0) return std::nullopt;
  if (node->is(Op::MatMul) || node->is(Op::FusedMatMul)) {
    const auto params = tryRead<GemmParams>(*node);
    if (!params || params->transA || *node->input(0).rank() < 2 || *node->input(1).rank() < 2) return std::nullopt;
    return AttentionPattern{.queries = &node->input(0),
                            .keys = &node->input(1),
                            .keysAreTransposed = !params->transB,
                            .scale = params->alpha,
                            .scores = shapeOf(value)};
  }
  if (onlyRelabels(*node)) return traceScores(node->input(0), depth);
  if (const std::optional<Scaled> scaled = readScaling(node)) {
    std::optional<AttentionPattern> scores = traceScores(*scaled->value, depth);
    if (!scores || !scores->masks.empty()) return std::nullopt;
    scores->scale *= scaled->factor;
    return scores;
  }
  const Shape shape = shapeOf(value);
  for (size_t side : {0, 1}) {
    std::optional<AttentionPattern> scores;
    if (node->is(Op::Add) && node->opset() >= 7) {
      scores = traceMasked(*node, side, {&node->input(1 - side), shape, MaskKind::Add}, depth);
    } else if (const auto fill = node->is(Op::Where) ? scalarOf(node->input(2 - side)) : std::nullopt) {
      const auto kind = side == 0 ? MaskKind::KeepTrue : MaskKind::KeepFalse;
      scores = traceMasked(*node, 1 + side, {&node->input(0), shape, kind, static_cast<float>(*fill)}, depth);
    }
    if (scores) return scores;
  }
  return std::nullopt;
}

/// The scores whose softmax the MatMul applies to its second input.
std::optional<AttentionPattern> traceWeights(const Node& node) {
  const Value* weights = &node.input(0);
  const Shape shape = shapeOf(*weights), result = shapeOf(node.output());
  if (shape.size() < 2 || *node.input(1).rank() < 2) return std::nullopt;
  if (sizeOf(*weights) / shape.back() != sizeOf(node.output()) / result.back()) return std::nullopt;
  while (weights->soleUser() && weights->producer() && onlyRelabels(*weights->producer())) {
    weights = &weights->producer()->input(0);
  }
  const Node* softmax = weights->producerIf(Op::Softmax);
  if (!softmax || !weights->soleUser() || read<SoftmaxParams>(*softmax).axis != *weights->rank() - 1)
    return std::nullopt;
  return traceScores(softmax->input(0), kLongestChain);
}

/// Moves a constant factor of the queries or keys into the scale.
const Value* withoutScale(const Value* value, const Lowering& lowering, float& scale) {
  const std::optional<Scaled> scaled = readScaling(value->producer());
  if (!scaled || !lowering.isAvailable(*scaled->value)) return value;
  scale *= scaled->factor;
  return scaled->value;
}

}  // namespace

Layout AttentionPattern::stackOfQueries(const Layout& layout) const {
  return stackOfRows(broadcastMatrices(layout, scores));
}

Layout AttentionPattern::stackOfKeys(const Layout& layout) const {
  Layout stack = withParts(broadcastMatrices(layout, scores), rowsOf(scores) / rows, 0);
  for (Ints* list : {&stack.shape, &stack.strides}) {
    if (keysAreTransposed) std::iter_swap(list->end() - 2, list->end() - 1);
  }
  return stack;
}

Layout AttentionPattern::stackOfValues(const Layout& layout) const {
  return withParts(broadcastMatrices(layout, result), rowsOf(result) / rows, 0);
}

Layout AttentionPattern::stackOfRows(Layout layout) const {
  const int64_t parts = std::exchange(layout.shape.end()[-2], rows) / rows;
  return withParts(layout, parts, rows * layout.strides.end()[-2]);
}

std::optional<AttentionPattern> matchAttention(const Node& node, const Lowering& lowering) {
  std::optional<AttentionPattern> pattern = node.is(Op::MatMul) ? traceWeights(node) : std::nullopt;
  if (!pattern || !lowering.isAvailable(*pattern->queries) || !lowering.isAvailable(*pattern->keys))
    return std::nullopt;
  pattern->queries = withoutScale(pattern->queries, lowering, pattern->scale);
  pattern->keys = withoutScale(pattern->keys, lowering, pattern->scale);
  pattern->result = shapeOf(node.output());
  pattern->rows = std::gcd(rowsOf(pattern->scores), rowsOf(pattern->result));
  for (const AttentionPattern::Mask& mask : pattern->masks) {
    if (!lowering.isAvailable(*mask.value)) return std::nullopt;
    pattern->rows = std::gcd(pattern->rows, rowsOf(mask.scores));
  }
  return pattern;
}

Ints attentionResultOrder(const Value& result) {
  Ints order(*result.rank());
  std::iota(order.begin(), order.end(), 0);
  if (const Node* transpose = result.soleUserIf(Op::Transpose)) order = read<TransposeParams>(*transpose).perm;
  std::ranges::stable_partition(order, [last = *result.rank() - 1](int64_t axis) { return axis != last; });
  return order;
}

}  // namespace onnxfold
