#include "passes/quantize/float16_choice.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/infer/infer.h"
#include "core/ops/index_params.h"
#include "core/ops/op_info.h"
#include "core/tensor/convert.h"
#include "passes/engine/discontinuities.h"
#include "passes/engine/pins.h"

namespace onnxfold {
namespace {

/// From here on float16 leaves a sum no room, and steps by 8. Masks hide keys with -10000 or less.
constexpr double kLarge = 8192;

/// ONNX Runtime computes in float what it has no float16 kernel for. Its Scatters have one, which cannot reduce.
bool hasHalfKernel(const Node& node) {
  const bool scatters = node.is(Op::ScatterElements) || node.is(Op::ScatterND);
  return hasTrait(node, kFloat16Safe) && (!scatters || read<ScatterParams>(node).reduction == Op::Identity);
}

bool isLarge(double number) { return std::isfinite(number) && std::abs(number) >= kLarge; }

/// Whether a number is large, or all are epsilons that would become 0.
bool isOutOfRange(const Tensor& constant) {
  const Tensor held = constant.materialized();
  double largest = 0;
  for (const float number : held.values<float>()) {
    if (isLarge(number)) return true;
    largest = std::max<double>(largest, std::abs(number));
  }
  return largest != 0 && roundTo(ElementType::Float16, largest) == 0;
}

/// Whether a BatchNormalization's small variances would move its divisor.
bool losesVariance(const Node& node) {
  const Tensor* variances = node.is(Op::BatchNormalization) ? node.constantInput(4) : nullptr;
  const double epsilon = variances != nullptr ? node.attributes().getFloat("epsilon", 1e-5F) : 0;
  return variances != nullptr && std::ranges::any_of(variances->toDoubles(), [&](double variance) {
           return std::abs(roundTo(ElementType::Float16, variance) - variance) > (variance + epsilon) / 100;
         });
}

/// What a mask or a phase is built with. Behind a pool, a reduction or a rectifier lie activations.
bool isPlainStep(const Node& node) {
  if (hasTrait(node, kReduction) || hasTrait(node, kPool) || node.is(Op::Relu) || node.is(Op::Clip)) return false;
  return hasTrait(node, kMovesData) || hasTrait(node, kPlainArithmetic);
}

/// The value, and the floats that go into it through nodes that `passes` accepts.
std::unordered_set<const Value*> sourcesOf(const Value& value, bool (*passes)(const Node&)) {
  // A residual stream would make this quadratic, and neither a mask nor a phase is as long.
  constexpr size_t kMaxValues = 256;
  std::unordered_set<const Value*> sources;
  Operands pending = {&value};
  for (size_t next = 0; next < pending.size() && sources.size() < kMaxValues; ++next) {
    const Value* source = pending[next];
    if (source == nullptr || source->type() != ElementType::Float || !sources.insert(source).second) continue;
    const Node* node = source->producer();
    if (node == nullptr || !passes(*node)) continue;
    std::ranges::copy(node->inputs(), std::back_inserter(pending));
    for (const Graph* branch : node->subgraphs()) pending.push_back(branch->outputs()[source->outputIndex()]);
  }
  return sources;
}

bool narrowsRange(const Node& node) {
  const Range& range = node.output().facts().range;
  return hasTrait(node, kNarrowsRange) || std::max(-range.low, range.high) < kLarge;
}

class Float16Choice {
 public:
  Float16Choice(const Model& model, const std::set<std::string>& keep) : keep_(keep) {
    discontinuityInputs_.scan(model);
    for (const Node* node : allNodes(*model.graph)) {
      if (node->is(Op::Attention) && node->hasInput(3)) noteMask(node->input(3));
      if ((node->is(Op::Softmax) || node->is(Op::LogSoftmax)) && node->hasInput(0)) noteScores(node->input(0));
      if ((node->is(Op::Sin) || node->is(Op::Cos)) && node->hasInput(0)) notePhase(node->input(0));
    }
    visit(*model.graph);
  }

  std::set<uint64_t> chosen;

 private:
  /// A caller who passes the mask may fill it with the lowest float.
  void noteMask(const Value& mask) {
    for (const Value* source : sourcesOf(mask, isPlainStep)) {
      if (source->isGraphInput()) wide_[source] = true;
    }
  }

  /// Whatever is added on the way to a Softmax may be a mask.
  void noteScores(const Value& scores) {
    for (const Value* source : sourcesOf(scores, isPlainStep)) {
      if (source->producerIf(Op::Add) != nullptr || source->producerIf(Op::Sum) != nullptr) noteMask(*source);
    }
  }

  /// A rotary table's phase grows with the position, and float16 counts exactly only up to 2048.
  void notePhase(const Value& phase) {
    const auto sources = sourcesOf(
        phase, [](const Node& node) { return isPlainStep(node) || node.is(Op::MatMul) || node.is(Op::Einsum); });
    const auto counts = [](const Value* source) {
      const Node* cast = source->producerIf(Op::Cast);
      return source->producerIf(Op::Range) != nullptr ||
             (cast != nullptr && isInteger(cast->input(0).type()) && bitWidth(cast->input(0).type()) > 8);
    };
    if (std::ranges::any_of(sources, counts)) phases_.insert(sources.begin(), sources.end());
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
    for (const Node* node : graph.nodes()) {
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
    const bool passesOn = (readsWide || hasTrait(node, kWidensRange)) && !isRatio && !narrowsRange(node);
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
    const auto isPhase = [&](const Value* input) { return phases_.contains(input) && input->constant() == nullptr; };
    if (!hasHalfKernel(node) || floatInputs(node).empty() || std::ranges::any_of(node.inputs(), isUntyped) ||
        losesVariance(node) || std::ranges::any_of(node.inputs(), isPhase))
      return false;
    for (size_t i = 0; i < node.outputCount(); ++i) {
      const Value& output = node.output(i);
      if (isWide(&output) || discontinuityInputs_.contains(output)) return false;
    }
    return !isNamedIn(keep_, node);
  }

  void choose(const Node& node) {
    chosen.insert(node.id());
    for (const Value* input : node.inputs()) halved_.insert(input);
    for (size_t i = 0; i < node.outputCount(); ++i) halved_.insert(&node.output(i));
  }

  const std::set<std::string>& keep_;
  DiscontinuityInputs discontinuityInputs_;
  std::unordered_map<const Value*, bool> wide_;
  std::unordered_set<const Value*> halved_, phases_;
  std::unordered_set<const Node*> sizeArithmetic_;
};

}  // namespace

std::set<uint64_t> nodesForFloat16(const Model& model, const std::set<std::string>& keep) {
  return Float16Choice(model, keep).chosen;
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
