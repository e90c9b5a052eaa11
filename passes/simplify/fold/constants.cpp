#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/base/checked.h"
#include "core/ops/op_info.h"
#include "passes/match/quantization.h"
#include "passes/simplify/simplify.h"
#include "runtime/reference/constant_node.h"
#include "runtime/reference/reference.h"

namespace onnxfold {
namespace {

/// What one fold may cost on the reference kernels.
constexpr double kMaxFlops = 4e9;
/// The largest tensor inside an expression whose result is small enough to keep.
constexpr uint64_t kLargestIntermediate = 64 << 20;
constexpr size_t kLongestExpression = 512;
/// From this size on, a tensor in a narrow type is taken to be stored so on purpose.
constexpr uint64_t kCompactWeightBytes = 1024;

std::optional<uint64_t> bytesOf(const Value& value) {
  if (value.constant() != nullptr) return value.constant()->byteSize();
  const auto shape = value.facts().staticShape();
  if (!shape || value.type() == ElementType::Undefined) return std::nullopt;
  return value.type() == ElementType::String ? checkedMul(elementCount(*shape), 8)
                                             : storageBytes(value.type(), elementCount(*shape));
}

/// A quantizer may have worked on the arithmetic of sizes too. Those few numbers feed no layer, only more constants.
bool feedsOnlyConstants(const Node& dequantize) {
  const Value& output = dequantize.output();
  const auto isFoldable = [&](const Use& use) {
    if (use.node == nullptr || !hasTrait(*use.node, kElementwise)) return false;
    const Operands inputs = use.node->inputs();
    return std::all_of(inputs.begin(), inputs.end(), [&](const Value* input) {
      return input == nullptr || input == &output || input->constant() != nullptr;
    });
  };
  return output.rank() <= 1 && bytesOf(output).value_or(UINT64_MAX) <= 128 &&
         std::all_of(output.uses().begin(), output.uses().end(), isFoldable);
}

/// Where ONNX leaves a result open, or a runtime departs from it, ours need not be the one that the user has seen.
bool dependsOnRuntime(const Node& node) {
  if ((hasTrait(node, kPool) && isStandardDomain(node.domain())) || node.is(Op::Slice))
    return !node.output().facts().staticShape();
  if (node.is(Op::ReduceMean) || node.is(Op::GlobalAveragePool))
    return bytesOf(node.input(0)) == 0 && bytesOf(node.output()) != 0;
  if (node.is(Op::Resize) && isInteger(node.output().type()))
    return node.attributes().getString("mode", "nearest") != "nearest";
  const Tensor* source = node.is(Op::Cast) ? node.constantInput(0) : nullptr;
  const ElementType to = source != nullptr ? node.output().type() : ElementType::Undefined;
  if (!isInteger(to) || !isFloating(source->type())) return false;
  const auto fits = [&](double number) {
    return std::trunc(number) >= lowestValue(to) && number < highestValue(to) + 1;
  };
  return !std::ranges::all_of(source->toDoubles(), fits);
}

/// As exporters write the side of a square. A `pow` that errs by less than a unit in the last place gets it right.
bool takesWholeRoot(const Node& pow) {
  const double root = std::sqrt(scalarOf(pow.input(0)).value_or(-1));
  return scalarOf(pow.input(1)) == 0.5 && root == std::trunc(root);
}

/// Whether each runtime has its own last digit for the result, as it has not for a sum, a quotient or a root.
bool isApproximate(const Node& node) {
  using enum Op;
  if (node.is(Resize) || node.is(Upsample)) return node.attributes().getString("mode", "nearest") != "nearest";
  // Whole powers of small numbers come out exact everywhere.
  if (node.is(Pow)) return !node.input(1).facts().ints() && scalarOf(node.input(1)) != 2 && !takesWholeRoot(node);
  return hasTrait(node, kTranscendental);
}

/// Why the node must stay though its inputs are constant; empty if it may be computed.
std::string_view reasonToStay(const Node& node) {
  if (hasTrait(node, kRandom)) return "it is random";
  if (node.is(Op::DequantizePacked)) return "a quantized weight stays quantized";
  if (isDequantize(&node)) {
    return feedsOnlyConstants(node) ? "" : "a quantized weight stays quantized";
  }
  if (dependsOnRuntime(node)) return "runtimes differ on its result";
  const Tensor* source = node.constantInput(0);
  if (node.is(Op::Cast) && source != nullptr && source->byteSize() >= kCompactWeightBytes &&
      isFloating(node.output().type()) && bitWidth(node.output().type()) > bitWidth(source->type())) {
    return "a weight in a narrow type stays narrow";
  }
  return countFlops(node) > kMaxFlops ? "it would take too long to compute" : "";
}

bool isComputable(const Node& node) {
  if (node.is(Op::Constant) || node.hasSubgraphs() || !hasReferenceKernel(node.op())) return false;
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (!node.output(i).facts().isTensor()) return false;
  }
  return true;
}

/// The bytes of the constants that only these nodes read.
uint64_t bytesFreedBy(const std::vector<const Node*>& nodes) {
  std::unordered_map<const Value*, size_t> reads;
  uint64_t freed = 0;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->constant() != nullptr && ++reads[input] == input->uses().size())
        freed += input->constant()->byteSize();
    }
  }
  return freed;
}

/// Computes the nodes in order, and replaces the last one's outputs.
Outcome fold(const std::vector<const Node*>& nodes, Patch& patch) {
  const Node& root = *nodes.back();
  const uint64_t allowed = bytesFreedBy(nodes) + patch.options().maxGrowthBytes;
  const auto tooLarge = [&](uint64_t bytes) {
    return miss(root, cat("the constant would take ", formatBytes(bytes), ", which is over the limit on growth"));
  };
  uint64_t expected = 0;
  for (size_t i = 0; i < root.outputCount(); ++i)
    expected += root.usesOutput(i) ? bytesOf(root.output(i)).value_or(0) : 0;
  if (expected > allowed) return tooLarge(expected);

  std::unordered_map<const Value*, const Node*> lastReader;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->constant() == nullptr) lastReader[input] = node;
    }
  }
  std::unordered_map<const Value*, Datum> computed;
  for (const Node* node : nodes) {
    std::vector<Datum> inputs;
    for (const Value* input : node->inputs())
      inputs.push_back(input == nullptr               ? Datum()
                       : input->constant() != nullptr ? *input->constant()
                                                      : computed.at(input));
    for (const Value* input : node->inputs()) {
      if (lastReader.contains(input) && lastReader[input] == node) computed.erase(input);
    }
    if (isApproximate(*node)) patch.changesRoundingOf(node->output());
    std::vector<Datum> outputs = computeConstantNode(*node, inputs);
    for (size_t i = 0; i < node->outputCount(); ++i) computed[&node->output(i)] = std::move(outputs[i]);
  }
  uint64_t actual = 0;
  for (size_t i = 0; i < root.outputCount(); ++i) {
    if (!root.usesOutput(i)) continue;
    const Datum& result = computed.at(&root.output(i));
    if (!result.isTensor()) return noMatch();
    actual += result.tensor.byteSize();
    patch.rewire(root.output(i), patch.constant(result.tensor));
  }
  return actual > allowed ? tooLarge(actual) : patch.done();
}

Outcome foldNode(const Node& node, Patch& patch) {
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.hasInput(i) && node.constantInput(i) == nullptr) return noMatch();
  }
  if (!isComputable(node)) return noMatch();
  if (const std::string_view reason = reasonToStay(node); !reason.empty()) {
    return node.is(Op::DequantizeLinear) ? noMatch() : miss(node, std::string(reason));
  }
  return fold({&node}, patch);
}

/// The root and the nodes behind it, in order. Empty if there are too many.
std::vector<const Node*> expressionOf(const Node& root) {
  std::vector<const Node*> nodes = {&root};
  std::unordered_set<const Node*> seen = {&root};
  for (size_t next = 0; next < nodes.size(); ++next) {
    if (nodes.size() > kLongestExpression) return {};
    for (const Value* input : nodes[next]->inputs()) {
      if (input != nullptr && input->constant() == nullptr && seen.insert(input->producer()).second)
        nodes.push_back(input->producer());
    }
  }
  std::sort(nodes.begin(), nodes.end(), [](const Node* a, const Node* b) { return a->position < b->position; });
  return nodes;
}

bool hasBoundedOutputs(const Node& node) {
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (bytesOf(node.output(i)).value_or(UINT64_MAX) > kLargestIntermediate) return false;
  }
  return true;
}

/// An expression may pass through a tensor that is too large to keep, and still end in a small one.
void foldExpressions(const Graph& graph, Rewriter& rewriter) {
  std::unordered_set<const Node*> derived;
  for (const Node* node : graph.nodes()) {
    bool allKnown = !node->isRemoved();
    bool followsAnother = false;
    for (size_t i = 0; allKnown && i < node->inputCount(); ++i) {
      if (!node->hasInput(i) || node->constantInput(i) != nullptr) continue;
      allKnown = followsAnother = derived.contains(node->input(i).producer());
    }
    if (!allKnown || !isComputable(*node)) continue;
    rewriter.attempt("constant-expression", *node, [&](Patch& patch) {
      if (!hasBoundedOutputs(*node) || !reasonToStay(*node).empty()) return noMatch();
      derived.insert(node);
      const std::vector<const Node*> nodes = followsAnother ? expressionOf(*node) : std::vector<const Node*>();
      return nodes.empty() ? noMatch() : fold(nodes, patch);
    });
  }
}

}  // namespace

Pass foldConstantsPass() {
  return {
      .name = "fold-constants",
      .description = "Computes nodes whose inputs are constant, unless they are random or the file would grow by much.",
      .rules = {{"constant-node", {}, foldNode}},
      .graphRule = foldExpressions};
}

}  // namespace onnxfold
