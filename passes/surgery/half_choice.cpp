#include "passes/surgery/half_choice.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/infer/infer.h"
#include "core/ops/index_params.h"
#include "core/ops/op_info.h"
#include "core/tensor/convert.h"
#include "passes/match/jumps.h"

namespace onnxfold {
namespace {

/// From here on float16 leaves a sum no room, and steps by 8. Masks hide keys with -10000 or less.
constexpr double kLarge = 8192;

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

/// ONNX Runtime computes in float what it has no float16 kernel for. Its Scatters have one, which cannot reduce.
bool hasHalfKernel(const Node& node) {
  const bool scatters = node.is(Op::ScatterElements) || node.is(Op::ScatterND);
  return suitsHalf(node.op()) && (!scatters || read<ScatterParams>(node).reduction == Op::Identity);
}

bool isLarge(double number) { return std::isfinite(number) && std::abs(number) >= kLarge; }

/// Whether a number is large, or is an epsilon that would become 0.
bool isOutOfRange(const Tensor& constant) {
  const double first = constant.size() == 1 ? constant.doubleAt(0) : 0;
  if (first != 0 && roundTo(ElementType::Float16, first) == 0) return true;
  const Tensor held = constant.materialized();
  return std::ranges::any_of(held.values<float>(), isLarge);
}

/// Whether the result is of an ordinary size again, whatever the inputs are.
bool narrowsRange(const Node& node) {
  using enum Op;
  static constexpr Op kNarrowing[] = {Attention,
                                      Conv,
                                      ConvTranspose,
                                      Gemm,
                                      GroupNormalization,
                                      InstanceNormalization,
                                      LayerNormalization,
                                      Log,
                                      MatMul,
                                      MultiHeadAttention,
                                      RMSNormalization,
                                      Sqrt};
  const auto& range = node.output().facts().range;
  return std::ranges::count(kNarrowing, node.op()) > 0 || std::max(-range.low, range.high) < kLarge;
}

class HalfChoice {
 public:
  HalfChoice(const Model& model, const std::set<std::string>& keep) : keep_(keep) {
    jumpInputs_.scan(model);
    for (const Node* node : allNodes(*model.graph)) {
      if (node->is(Op::Attention) && node->hasInput(3)) noteMask(node->input(3), 0);
      const bool normalizes = (node->is(Op::Softmax) || node->is(Op::LogSoftmax)) && node->hasInput(0);
      if (normalizes && node->input(0).producerIf(Op::Add) != nullptr) noteMask(node->input(0), 0);
    }
    visit(*model.graph);
  }

  std::vector<Node*> chosen;

 private:
  /// A caller who passes the mask may fill it with the lowest float.
  void noteMask(const Value& value, int depth) {
    constexpr int kDeepest = 6;
    if (value.isGraphInput()) wide_[&value] = true;
    const Node* node = value.producer();
    if (node == nullptr || depth == kDeepest) return;
    const size_t sources = node->is(Op::Add) ? node->inputCount() : hasTrait(*node, kMovesData) ? 1 : 0;
    for (size_t i = 0; i < sources; ++i) noteMask(node->input(i), depth + 1);
  }

  /// Whether float16 may not hold it.
  bool isWide(const Value* value) {
    if (value == nullptr || value->type() != ElementType::Float) return false;
    const auto [entry, isNew] = wide_.try_emplace(value);
    if (isNew && value->constant() != nullptr) entry->second = isOutOfRange(*value->constant());
    return entry->second;
  }

  template <class Values>
  bool isAnyWide(const Values& values) {
    return std::ranges::any_of(values, [&](const Value* value) { return isWide(value); });
  }

  void visit(const Graph& graph) {
    for (Node* node : graph.nodes()) {
      bool readsWide = isAnyWide(node->inputs());
      for (const Graph* body : node->subgraphs()) {
        for (const Value* formal : body->inputs()) wide_[formal] = readsWide;
        visit(*body);
        readsWide = readsWide || isAnyWide(body->outputs());
      }
      if (node->is(Op::Constant) || node->outputCount() == 0 || !hasOnlyValidNodes(graph)) continue;
      noteResults(*node, readsWide);
      if (!computesSizes(*node) && !readsWide && isFit(*node)) choose(*node);
    }
  }

  void noteResults(const Node& node, bool readsWide) {
    const bool isRatio = node.is(Op::Div) && node.constantInput(1) == nullptr && isWide(node.inputIf(1));
    const bool grows = node.is(Op::Pow) || node.is(Op::Exp) || node.is(Op::ReduceSumSquare);
    const bool passesOn = (readsWide || grows) && !isRatio && !narrowsRange(node);
    for (size_t i = 0; i < node.outputCount(); ++i) {
      const Range& range = node.output(i).facts().range;
      wide_[&node.output(i)] = passesOn || isLarge(range.low) || isLarge(range.high);
    }
  }

  /// float16 counts exactly only up to 2048. What measures a tensor takes it in the type that it has.
  bool computesSizes(const Node& node) {
    bool readsSizes = false, readsData = false;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && input->constant() == nullptr)
        (sizeArithmetic_.contains(input->producer()) ? readsSizes : readsData) = true;
    }
    const bool measures = node.is(Op::Shape) || node.is(Op::Size);
    if (measures || (readsSizes && !readsData)) sizeArithmetic_.insert(&node);
    return measures ? !halved_.contains(&node.input(0)) : readsSizes && !readsData;
  }

  bool isFit(const Node& node) {
    const auto isUntyped = [](const Value* input) {
      return input != nullptr && input->type() == ElementType::Undefined;
    };
    if (!hasHalfKernel(node) || floatInputs(node).empty() || std::ranges::any_of(node.inputs(), isUntyped))
      return false;
    for (size_t i = 0; i < node.outputCount(); ++i) {
      const Value& output = node.output(i);
      if (isWide(&output) || jumpInputs_.contains(output) || keep_.contains(output.name())) return false;
    }
    return !keep_.contains(node.name);
  }

  void choose(Node& node) {
    chosen.push_back(&node);
    for (const Value* input : node.inputs()) halved_.insert(input);
    for (size_t i = 0; i < node.outputCount(); ++i) halved_.insert(&node.output(i));
  }

  const std::set<std::string>& keep_;
  match::JumpInputs jumpInputs_;
  std::unordered_map<const Value*, bool> wide_;
  std::unordered_set<const Value*> halved_;
  std::unordered_set<const Node*> sizeArithmetic_;
};

}  // namespace

std::vector<Node*> nodesForHalf(const Model& model, const std::set<std::string>& keep) {
  return HalfChoice(model, keep).chosen;
}

std::vector<size_t> floatInputs(const Node& node) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < (node.is(Op::Resize) || node.is(Op::Upsample) ? 1 : node.inputCount()); ++i) {
    if (node.hasInput(i) && node.input(i).facts().isTensor() && node.input(i).type() == ElementType::Float)
      indices.push_back(i);
  }
  return indices;
}

}  // namespace onnxfold
