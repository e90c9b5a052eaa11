#include "core/base/memory.h"
#include "core/ir/call_graph.h"
#include "core/ops/tensor_params.h"
#include "passes/simplify/control/splice.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace {

/// What a node takes while the passes work on it, measured on a tree of calls.
constexpr uint64_t kBytesPerNode = 2 << 10;

void inlineCalls(const Graph& graph, Rewriter& rewriter) {
  const Model& model = rewriter.model();
  if (model.functions.empty() || graph.owner() != nullptr) return;
  const bool fits = expandedNodeCount(model) * kBytesPerNode <= availableMemory();
  for (const Node* node : allNodes(graph)) {
    if (model.findFunction(*node) == nullptr) continue;
    rewriter.attempt("local-function", *node, [&](Patch& patch) {
      if (!fits) return miss(*node, "the model's functions expand to more nodes than memory holds");
      Splicer splicer(patch, true);
      return splicer.replace(*node, splicer.expand(*node, node->inputs()));
    });
  }
}

Outcome castLikeToCast(const Node& node, Patch& patch) {
  const auto params = tryRead<CastParams>(node);
  if (!params || params->to == ElementType::Undefined) return miss(node, "the type to cast to is not known");
  return patch.replace(node, patch.add(Op::Cast, {&node.input(0)}, *params));
}

}  // namespace

Pass inlineFunctionsPass() {
  return {.name = "inline-functions",
          .description = "Replaces calls of the model's own functions by their bodies, and CastLike by Cast.",
          .rules = {{"cast-like", {Op::CastLike}, castLikeToCast}},
          .graphRule = inlineCalls};
}

}  // namespace onnxfold
