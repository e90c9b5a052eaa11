#include <algorithm>
#include <unordered_map>

#include "core/base/hash.h"
#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace {

/// Up to this size, reading a constant is too cheap to avoid.
constexpr size_t kSmallBytes = 1024;
/// Of nodes or weights that look alike, only so many are compared in full, which keeps the time linear.
constexpr size_t kMaxCandidates = 16;

bool isSmall(const Tensor& tensor) { return tensor.byteSize() <= kSmallBytes; }

uint64_t hashOfForm(const Tensor& tensor) {
  return hashBytes(std::as_bytes(std::span(tensor.shape())), static_cast<uint64_t>(tensor.type()));
}

uint64_t hashOf(const Value* value) {
  if (value == nullptr || value->constant() == nullptr) return value == nullptr ? 0 : hashCombine(1, value->id());
  return isSmall(*value->constant()) ? value->constant()->sampleHash() : hashOfForm(*value->constant());
}

bool swapsFreely(const Node& node) { return node.inputCount() == 2 && hasTrait(node, kCommutative); }

uint64_t hashOf(const Node& node) {
  const uint64_t hash = hashCombine(node.attributes().hash(), static_cast<uint64_t>(node.op()));
  if (swapsFreely(node)) return hash + hashOf(node.inputIf(0)) + hashOf(node.inputIf(1));
  uint64_t ordered = hash;
  for (size_t i = 0; i < node.inputCount(); ++i) ordered = hashCombine(ordered, hashOf(node.inputIf(i)));
  return ordered;
}

bool sameValue(const Value* a, const Value* b) {
  if (a == b || a == nullptr || b == nullptr || a->constant() == nullptr || b->constant() == nullptr) return a == b;
  return a->constant()->sampleHash() == b->constant()->sampleHash() && *a->constant() == *b->constant();
}

bool canStandFor(const Node& first, const Node& second) {
  if (first.isRemoved() || !first.is(second.op()) || first.inputCount() != second.inputCount() ||
      first.outputCount() != second.outputCount() || first.attributes() != second.attributes())
    return false;
  for (size_t i = 0; i < first.outputCount(); ++i) {
    if (first.output(i).name().empty() && second.usesOutput(i)) return false;
  }
  if (swapsFreely(first) && sameValue(first.inputIf(0), second.inputIf(1)) &&
      sameValue(first.inputIf(1), second.inputIf(0)))
    return true;
  // From the back, where a small bias differs before a large weight has to be read.
  for (size_t i = first.inputCount(); i-- > 0;) {
    if (!sameValue(first.inputIf(i), second.inputIf(i))) return false;
  }
  return true;
}

void mergeNodes(const Graph& graph, Rewriter& rewriter) {
  std::unordered_map<uint64_t, std::vector<const Node*>> seen(graph.nodeCount());
  for (const Node* node : graph.nodes()) {
    if (node->isRemoved() || node->is(Op::Unknown) || node->is(Op::Constant) || node->is(Op::Identity) ||
        node->hasSubgraphs() || hasTrait(*node, kRandom))
      continue;
    std::vector<const Node*>& alike = seen[hashOf(*node)];
    const auto twin =
        std::find_if(alike.begin(), alike.end(), [&](const Node* first) { return canStandFor(*first, *node); });
    if (twin != alike.end()) {
      rewriter.attempt("equal-nodes", *node, [&](Patch& patch) { return patch.replace(*node, **twin); });
    } else if (alike.size() < kMaxCandidates) {
      alike.push_back(node);
    }
  }
}

/// ONNX Runtime writes the new statistics of a BatchNormalization that trains over the old ones.
bool isRunningStatistic(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    return use.node != nullptr && use.node->is(Op::BatchNormalization) && use.index >= 3 && use.node->outputCount() > 1;
  });
}

/// Initializers first, so that they are the ones that stay.
Operands constantsOf(const Graph& graph) {
  const std::vector<Value*> initializers = graph.initializers();
  Operands constants(initializers.begin(), initializers.end());
  for (const Node* node : graph.nodes()) {
    if (node->is(Op::Constant)) constants.push_back(&node->output());
  }
  std::erase_if(constants, [](const Value* value) {
    // With session.x64quantprecision, ONNX Runtime fails to load layers that share an int8 weight or zero point.
    return value->constant() == nullptr || !value->isUsed() || value->isGraphOutput() ||
           value->type() == ElementType::Int8 || isRunningStatistic(*value);
  });
  return constants;
}

void mergeWeights(const Graph& graph, Rewriter& rewriter) {
  const Operands constants = constantsOf(graph);
  std::unordered_map<uint64_t, size_t> formCount;
  for (const Value* value : constants) ++formCount[hashOfForm(*value->constant())];
  std::unordered_map<uint64_t, Operands> seen;
  for (const Value* value : constants) {
    const Tensor& tensor = *value->constant();
    if (!value->isUsed() || formCount[hashOfForm(tensor)] == 1) continue;
    Operands& alike = seen[tensor.sampleHash()];
    const auto twin =
        std::find_if(alike.begin(), alike.end(), [&](const Value* first) { return sameValue(first, value); });
    if (twin != alike.end()) {
      const auto root =
          std::ranges::find_if(value->uses(), [](const Use& use) { return hasOnlyValidNodes(*use.graph); });
      if (root == value->uses().end()) continue;
      rewriter.attempt("equal-weights", *root->node, [&](Patch& patch) {
        patch.rewire(*value, **twin);
        return patch.done();
      });
    } else if (alike.size() < kMaxCandidates) {
      alike.push_back(value);
    }
  }
}

Outcome constantToInitializer(const Node& node, Patch& patch) {
  // Below IR 4 an initializer would show among the inputs.
  if (node.output().constant() == nullptr || patch.model().irVersion < 4) return noMatch();
  return patch.replace(node, patch.constant(*node.output().constant()));
}

}  // namespace

Pass mergeDuplicatesPass() {
  return {.name = "merge-duplicates",
          .description = "Computes equal nodes on equal inputs once (CSE).",
          .graphRule = mergeNodes};
}

Pass mergeWeightsPass() {
  return {.name = "merge-weights",
          .description = "Turns Constant nodes into initializers, and stores equal ones once.",
          .phase = Phase::Target,
          .rules = {{"constant-to-initializer", {Op::Constant}, constantToInitializer}},
          .graphRule = mergeWeights};
}

}  // namespace onnxfold
