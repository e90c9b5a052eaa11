#include "tool/driver/verify/dataflow.h"

#include <algorithm>

#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"
#include "tool/driver/run/input_domain.h"
#include "tool/driver/verify/compare.h"

namespace onnxfold {
namespace {

bool isAnyOf(const Node& node, std::initializer_list<Op> ops) { return std::ranges::count(ops, node.op()) > 0; }

bool ranks(const Node& node) { return isAnyOf(node, {Op::ArgMax, Op::ArgMin, Op::Hardmax, Op::TopK}); }

bool masks(const Node& node) {
  return ranks(node) || isAnyOf(node, {Op::NonMaxSuppression, Op::Sign, Op::Greater, Op::GreaterOrEqual, Op::Less,
                                       Op::LessOrEqual, Op::Softmax, Op::LogSoftmax, Op::QLinearSoftmax, Op::Sigmoid});
}

bool rounds(const Node& node) { return isAnyOf(node, {Op::Floor, Op::Ceil, Op::Round}); }

bool mixes(const Node& node) {
  return isAnyOf(node, {Op::Conv, Op::ConvTranspose, Op::FusedConv, Op::MatMul, Op::FusedMatMul, Op::Gemm,
                        Op::FusedGemm, Op::Einsum, Op::MatMulInteger, Op::MatMulIntegerToFloat,
                        Op::DynamicQuantizeMatMul, Op::MatMulNBits, Op::QLinearMatMul});
}

/// Whether the value is what such a node gave, but for being moved, cast or looked up in a table.
bool comesFrom(const Value& value, bool (*isSource)(const Node&)) {
  constexpr int kMaxSteps = 16;
  const Node* node = value.producer();
  for (int step = 0; step < kMaxSteps && node != nullptr; ++step) {
    if (isSource(*node)) return true;
    if (node->is(Op::Concat)) return false;
    const bool isLookup = node->is(Op::Gather) && node->constantInput(0) != nullptr;
    node = isLookup ? node->input(1).producer() : passesValuesOn(*node, 0) ? node->input(0).producer() : nullptr;
  }
  return false;
}

/// Calls `visit` for each node after the nodes of its subgraphs.
template <class Visit>
void visitInOrder(const Graph& graph, const Visit& visit) {
  for (const Node* node : graph.nodes()) {
    for (const Graph* subgraph : node->subgraphs()) visitInOrder(*subgraph, visit);
    visit(*node);
  }
}

/// A node's inputs, and what its subgraphs give.
Operands sourcesOf(const Node& node) {
  Operands sources = node.inputs();
  std::erase(sources, nullptr);
  for (const Graph* subgraph : node.subgraphs())
    sources.insert(sources.end(), subgraph->outputs().begin(), subgraph->outputs().end());
  return sources;
}

/// The results that inputs or random numbers flow into through nodes that `conducts` accepts, in order.
Operands downstreamOfInputs(const Graph& graph, bool (*conducts)(const Node&)) {
  Operands values;
  ValueSet known;
  visitInOrder(graph, [&](const Node& node) {
    const auto isReached = [&](const Value* value) { return value->isGraphInput() || known.contains(value); };
    if (!conducts(node) || !(hasTrait(node, kRandom) || std::ranges::any_of(sourcesOf(node), isReached))) return;
    for (size_t i = 0; i < node.outputCount(); ++i) known.insert(values.emplace_back(&node.output(i)));
  });
  return values;
}

}  // namespace

std::vector<const Value*> computedValues(const Graph& graph) {
  return downstreamOfInputs(graph, [](const Node&) { return true; });
}

ValueSet dataValues(const Graph& graph) {
  const Operands results =
      downstreamOfInputs(graph, [](const Node& node) { return !isAnyOf(node, {Op::Shape, Op::Size, Op::EyeLike}); });
  ValueSet values(results.begin(), results.end());
  values.insert(graph.inputs().begin(), graph.inputs().end());
  return values;
}

std::unordered_map<const Value*, ElementType> workingTypes(const Graph& graph) {
  const auto coarser = [](ElementType a, ElementType b) { return defaultPrecision(b) > defaultPrecision(a) ? b : a; };
  std::unordered_map<const Value*, ElementType> types;
  visitInOrder(graph, [&](const Node& node) {
    ElementType coarsest = ElementType::Undefined;
    for (const Value* source : sourcesOf(node)) coarsest = coarser(coarsest, types[source]);
    for (size_t i = 0; i < node.outputCount() && !node.is(Op::Constant); ++i)
      types[&node.output(i)] = coarser(coarsest, node.output(i).type());
  });
  return types;
}

ValueSet upstreamOf(const Operands& values, const ValueSet& border) {
  ValueSet upstream;
  for (Operands pending = values; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (border.contains(value) || !upstream.insert(value).second) continue;
    // A subgraph's input comes from its owner's inputs, or from its own last trip.
    const Node* node = value->isGraphInput() ? value->graph()->owner() : value->producer();
    if (node != nullptr) std::ranges::copy(sourcesOf(*node), std::back_inserter(pending));
  }
  return upstream;
}

ValueSet findMaskedValues(const Graph& graph, const ValueSet& border) {
  ValueSet final(graph.outputs().begin(), graph.outputs().end());
  Operands hidden;
  std::vector<const Node*> nodes;
  visitInOrder(graph, [&](const Node& node) { nodes.push_back(&node); });
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    bool isFinal = false;
    for (size_t i = 0; i < node.outputCount(); ++i) isFinal = isFinal || final.contains(&node.output(i));
    if (!isFinal || mixes(node)) continue;
    for (const Value* source : sourcesOf(node)) masks(node) ? hidden.push_back(source) : void(final.insert(source));
  }
  return upstreamOf(hidden, border);
}

bool isWhole(const Value& value) {
  return (value.facts().isTensor() && !isFloating(value.type())) || comesFrom(value, rounds);
}

bool feedsRounding(const Value& value) {
  return isFloating(value.type()) && std::ranges::any_of(value.uses(), [](const Use& use) {
           return use.node != nullptr &&
                  (rounds(*use.node) || (use.node->is(Op::Cast) && isInteger(use.node->output().type())));
         });
}

bool feedsOnlySoftmax(const Value& value) {
  return std::ranges::all_of(value.uses(), [&](const Use& use) {
    if (use.node == nullptr || !isAnyOf(*use.node, {Op::Softmax, Op::LogSoftmax}) || use.node->graph()->hasRefusedNode)
      return false;
    const auto params = tryRead<SoftmaxParams>(*use.node);
    return params && (params->axis == -1 || params->axis + 1 == value.rank());
  });
}

bool isRanking(const Value& value) { return comesFrom(value, ranks); }

}  // namespace onnxfold
