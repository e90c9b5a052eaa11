// Attention that is written out: MatMul, scales, masks, Softmax, MatMul. It is matched backwards from the second
// MatMul, when all of its inputs are available. The steps that were made for the nodes before are dropped, as nothing
// reads them.

#include <cmath>

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/cpu/ops/attention.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// With fewer queries most lanes are idle, and two plain products are faster.
constexpr int64_t kMinQueries = 6;
constexpr int kLongestChain = 10;

struct FoundMask {
  const Value* value;
  Shape scores;
  AttentionMask::Kind kind;
  float fill = 0;
};

/// The way from the first MatMul to some value.
struct Scores {
  const Node* product = nullptr;
  float scale = 1;
  std::vector<FoundMask> masks;
};

struct Scaled {
  const Value* value;
  float factor;
};

/// If the node multiplies by a finite constant, what it multiplies.
std::optional<Scaled> readScaling(const Node* node) {
  if (!node || (!node->is(Op::Mul) && !node->is(Op::Div))) return std::nullopt;
  const size_t side = node->is(Op::Mul) && scalarOf(node->input(0)) ? 1 : 0;
  const std::optional<float> constant = scalarOf(node->input(1 - side));
  if (!constant || shapeOf(node->input(side)) != shapeOf(node->output())) return std::nullopt;
  const float factor = node->is(Op::Mul) ? *constant : 1 / *constant;
  return std::isnormal(factor) ? std::optional(Scaled{&node->input(side), factor}) : std::nullopt;
}

bool sameMatrices(const Value& a, const Value& b) {
  const Shape first = shapeOf(a), second = shapeOf(b);
  return first.size() >= 2 && second.size() >= 2 && sizeOf(a) == sizeOf(b) &&
         std::equal(first.end() - 2, first.end(), second.end() - 2);
}

/// Whether the node hands on its input's matrices as they are.
bool onlyRelabels(const Node& node) {
  const bool relabels = node.is(Op::Reshape) || node.is(Op::Identity) || node.is(Op::Cast);
  return relabels && node.input(0).type() == node.output().type() && sameMatrices(node.input(0), node.output());
}

std::optional<Scores> traceScores(const Value& value, int depth);

std::optional<Scores> traceMasked(const Node& node, size_t side, FoundMask mask, int depth) {
  if (shapeOf(node.input(side)) != mask.scores) return std::nullopt;
  std::optional<Scores> scores = traceScores(node.input(side), depth);
  if (!scores || scores->masks.size() == AttentionPlan::kMaxMasks) return std::nullopt;
  scores->masks.push_back(std::move(mask));
  return scores;
}

std::optional<Scores> traceScores(const Value& value, int depth) {
  const Node* node = value.producer();
  if (!node || !value.soleUser() || value.constant() || !holdsFloats(value) || --depth < 0) return std::nullopt;
  if (node->is(Op::MatMul)) {
    const bool ofMatrices = *node->input(0).rank() >= 2 && *node->input(1).rank() >= 2;
    return ofMatrices ? std::optional(Scores{node}) : std::nullopt;
  }
  if (onlyRelabels(*node)) return traceScores(node->input(0), depth);
  if (const std::optional<Scaled> scaled = readScaling(node)) {
    std::optional<Scores> scores = traceScores(*scaled->value, depth);
    if (!scores || !scores->masks.empty()) return std::nullopt;
    scores->scale *= scaled->factor;
    return scores;
  }
  const Shape shape = shapeOf(value);
  for (size_t side : {0, 1}) {
    std::optional<Scores> scores;
    if (node->is(Op::Add) && node->opset() >= 7) {
      scores = traceMasked(*node, side, {&node->input(1 - side), shape, AttentionMask::Kind::Add}, depth);
    } else if (const auto fill = node->is(Op::Where) ? scalarOf(node->input(2 - side)) : std::nullopt) {
      const auto kind = side == 0 ? AttentionMask::Kind::KeepTrue : AttentionMask::Kind::KeepFalse;
      scores = traceMasked(*node, 1 + side, {&node->input(0), shape, kind, *fill}, depth);
    }
    if (scores) return scores;
  }
  return std::nullopt;
}

/// The scores whose softmax the MatMul applies to its second input.
std::optional<Scores> matchAttention(const Node& node) {
  const Value* weights = &node.input(0);
  const Shape shape = shapeOf(*weights), result = shapeOf(node.output());
  if (shape.size() < 2 || *node.input(1).rank() < 2 || shape[shape.size() - 2] < kMinQueries) return std::nullopt;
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

/// The operand's matrices, one for each of those of `product`.
AttentionPlan::Stack stackFor(Step& step, const Operand& operand, const Node& product) {
  Shape shape = shapeOf(product.output());
  std::copy_n(operand.layout.shape.end() - 2, 2, shape.end() - 2);
  return {{step.inputs, operand}, false, operand.layout.broadcastTo(shape)};
}

/// The order that makes a Transpose of the result a dense view.
Ints resultOrder(const Value& result) {
  const int64_t last = *result.rank() - 1;
  const Node* transpose = result.soleUserIf(Op::Transpose);
  return withInnermost(transpose ? read<TransposeParams>(*transpose).perm : axisRange(0, last), {last});
}

std::string validatePattern(const Node& node) {
  return matchAttention(node) ? matMulOperator().validate(node) : "its first input is no softmax of a product";
}

Step lowerPattern(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Scores scores = *matchAttention(node);
  const Node& product = *scores.product;
  Operands needed = product.inputs();
  for (const FoundMask& mask : scores.masks) needed.push_back(mask.value);
  if (!std::ranges::all_of(needed, [&](const Value* value) { return lowering.isAvailable(*value); })) {
    return matMulOperator().lower(node, lowering, context);
  }
  AttentionPlan plan{.step = {.nodes = {&node}}, .scale = scores.scale};
  const Value& queries = *withoutScale(&product.input(0), lowering, plan.scale);
  const Value& keys = *withoutScale(&product.input(1), lowering, plan.scale);
  plan.queries = stackFor(
      plan.step, contiguousAlong(queries, *queries.rank() - 1, rowMajorOrder(*queries.rank()), lowering), product);
  plan.keys = stackFor(plan.step, asItLies(keys, lowering), product);
  for (Ints* list : {&plan.keys.view.shape, &plan.keys.view.strides}) std::iter_swap(list->end() - 2, list->end() - 1);
  plan.values = stackFor(plan.step, asItLies(node.input(1), lowering), node);
  const Operand result = inAxisOrder(node.output(), resultOrder(node.output()));
  plan.result = {{plan.step.outputs, result}, true, result.layout};
  for (const FoundMask& mask : scores.masks) plan.addMask(*mask.value, mask.scores, mask.kind, mask.fill, lowering);
  return std::move(plan).finish(context);
}

}  // namespace

CpuOperator attentionPatternOperator() { return {{Op::MatMul}, validatePattern, lowerPattern}; }

}  // namespace onnxfold::cpu
