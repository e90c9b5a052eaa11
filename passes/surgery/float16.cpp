#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "core/infer/infer.h"
#include "core/ir/names.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/convert.h"
#include "core/tensor/transform.h"
#include "passes/surgery/prune.h"
#include "passes/surgery/surgery.h"

namespace onnxfold {
namespace {

constexpr ElementType kHalf = ElementType::Float16;

/// Each takes float16 in every opset that has it. Powers, long sums and the like are left out: they overflow it.
bool suitsHalf(Op op) {
  using enum Op;
  static constexpr Op kSuited[] = {Abs,
                                   Add,
                                   ArgMax,
                                   ArgMin,
                                   Attention,
                                   AveragePool,
                                   BatchNormalization,
                                   Clip,
                                   Concat,
                                   Conv,
                                   ConvTranspose,
                                   Cos,
                                   DepthToSpace,
                                   Div,
                                   Einsum,
                                   Elu,
                                   Erf,
                                   Expand,
                                   Flatten,
                                   GRU,
                                   Gather,
                                   GatherElements,
                                   GatherND,
                                   Gelu,
                                   Gemm,
                                   GlobalAveragePool,
                                   GlobalMaxPool,
                                   GroupNormalization,
                                   HardSigmoid,
                                   HardSwish,
                                   Identity,
                                   InstanceNormalization,
                                   LRN,
                                   LSTM,
                                   LayerNormalization,
                                   LeakyRelu,
                                   LogSoftmax,
                                   MatMul,
                                   Max,
                                   MaxPool,
                                   Mean,
                                   Min,
                                   Mish,
                                   Mul,
                                   Neg,
                                   PRelu,
                                   Pad,
                                   RMSNormalization,
                                   RNN,
                                   ReduceMax,
                                   ReduceMean,
                                   ReduceMin,
                                   Relu,
                                   Reshape,
                                   Resize,
                                   RotaryEmbedding,
                                   ScatterElements,
                                   ScatterND,
                                   Selu,
                                   Shape,
                                   Sigmoid,
                                   Sin,
                                   Size,
                                   Slice,
                                   Softmax,
                                   Softplus,
                                   Softsign,
                                   SpaceToDepth,
                                   Split,
                                   Squeeze,
                                   Sub,
                                   Sum,
                                   Swish,
                                   Tanh,
                                   Tile,
                                   Transpose,
                                   Trilu,
                                   Unsqueeze,
                                   Upsample,
                                   Where};
  return std::count(std::begin(kSuited), std::end(kSuited), op) > 0;
}

/// The float inputs that share the node's element type: not the scales of a Resize.
std::vector<size_t> floatInputs(const Node& node) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < (node.is(Op::Resize) || node.is(Op::Upsample) ? 1 : node.inputCount()); ++i) {
    if (node.hasInput(i) && node.input(i).facts().isTensor() && node.input(i).type() == ElementType::Float)
      indices.push_back(i);
  }
  return indices;
}

/// Not if a number would become infinite, or an epsilon 0.
bool survivesAsHalf(const Tensor& constant) {
  if (constant.size() == 1 && constant.doubleAt(0) != 0 && roundTo(kHalf, constant.doubleAt(0)) == 0) return false;
  const Tensor held = constant.materialized();
  const std::span<const float> values = held.values<float>();
  const double highest = highestValue(kHalf);
  return std::none_of(values.begin(), values.end(), [=](float x) { return std::isfinite(x) && std::abs(x) > highest; });
}

/// Converts node by node. Each result is cast back at once; a later node that is converted too skips that Cast.
class HalfConverter {
 public:
  HalfConverter(Model& model, const Schemas* schemas) : model_(model), schemas_(schemas) {}

  void run() {
    for (Node* node : allNodes(*model_.graph)) {
      if (!hasOnlyValidNodes(*node->graph()) || staysFloat(*node)) continue;
      for (const size_t index : floatInputs(*node)) node->setInput(index, &halfOf(node->input(index)));
      castResultsBack(*node);
    }
    model_.graph->sort();
    removeUnused(*model_.graph, [&](const Node& node) { return casts_.contains(&node) || node.is(Op::Constant); });
  }

 private:
  bool staysFloat(const Node& node) {
    bool readsSizes = false, readsData = false, isTyped = true, followsFloat = true;
    for (const Value* input : node.inputs()) {
      if (input == nullptr) continue;
      isTyped = isTyped && input->type() != ElementType::Undefined;
      if (input->constant() != nullptr) continue;
      (sizeArithmetic_.contains(input->producer()) ? readsSizes : readsData) = true;
      followsFloat = followsFloat && wide_.contains(input->producer());
    }
    // float16 counts exactly only up to 2048.
    const bool measures = node.is(Op::Shape) || node.is(Op::Size);
    if (measures || (readsSizes && !readsData)) sizeArithmetic_.insert(&node);
    if (measures ? !halves_.contains(&node.input(0)) : readsSizes && !readsData) return true;
    const std::vector<size_t> floats = floatInputs(node);
    const auto isLost = [&](size_t i) {
      return node.constantInput(i) != nullptr && !survivesAsHalf(*node.constantInput(i));
    };
    const bool needsRange = node.is(Op::Pow) || node.is(Op::Exp) ||
                            (readsData && followsFloat && isArithmetic(node.op())) ||
                            (suitsHalf(node.op()) && std::any_of(floats.begin(), floats.end(), isLost));
    if (needsRange) wide_.insert(&node);
    return needsRange || !isTyped || floats.empty() || !suitsHalf(node.op());
  }

  /// The steps from a square to its root, as in a normalization that is spelled out.
  static bool isArithmetic(Op op) { return op == Op::ReduceMean || op == Op::ReduceSum || op == Op::Add; }

  Value& addCast(const Value& value, ElementType type) {
    NodeDraft draft{Op::Cast, model_.opset(), {&value}};
    CastParams{type}.write(draft);
    Node& cast = value.graph()->add(Node::create(Op::Cast, draft.opset, draft.inputs, std::move(draft.attributes)));
    cast.position = value.producer() != nullptr ? value.producer()->position : 0;
    cast.output().facts() = Facts::tensor(type, value.shape());
    casts_.insert(&cast);
    return cast.output();
  }

  const Value& halfOf(const Value& value) {
    Value*& half = halves_[&value];
    if (half != nullptr) return *half;
    half = value.constant() != nullptr ? &model_.graph->addInitializer("", converted(*value.constant(), kHalf))
                                       : &addCast(value, kHalf);
    half->setName(value.name() + "_float16");
    return *half;
  }

  void castResultsBack(Node& node) {
    const std::vector<Facts> facts = inferNode(node, schemas_);
    for (size_t i = 0; i < node.outputCount(); ++i) {
      Value& half = node.output(i);
      if (facts[i].type != kHalf || half.type() != ElementType::Float) continue;
      Value& wide = addCast(half, ElementType::Float);
      Graph::replaceUses(half, wide);
      wide.producer()->setInput(0, &half);
      wide.setName(half.name());
      wide.declaration = std::exchange(half.declaration, nullptr);
      if (!half.name().empty()) half.setName(half.name() + "_float16");
      half.facts() = facts[i];
      halves_[&wide] = &half;
    }
  }

  Model& model_;
  const Schemas* schemas_;
  std::unordered_map<const Value*, Value*> halves_;
  /// Nodes that this class added; that compute with sizes; whose results may be out of float16's range.
  std::unordered_set<const Node*> casts_, sizeArithmetic_, wide_;
};

}  // namespace

void convertToFloat16(Model& model, const Schemas* schemas) {
  inferFacts(model, schemas);
  HalfConverter(model, schemas).run();
  inferFacts(model, schemas);
  makeNamesUnique(*model.graph);
}

}  // namespace onnxfold
