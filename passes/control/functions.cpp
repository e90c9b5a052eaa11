#include <algorithm>

#include "core/base/limits.h"
#include "core/ops/tensor_params.h"
#include "passes/control/control.h"
#include "passes/control/splice.h"

namespace onnxfold {
namespace {

/// Counts the nodes that graphs have once all calls are expanded, up to just past the limit.
class ExpandedSize {
 public:
  explicit ExpandedSize(const Model& model) : model_(model) {}

  int64_t of(const Graph& graph, int depth = 0) {
    int64_t total = depth > limits::kFunctionDepth ? kTooMany : 0;
    for (const Node* node : allNodes(graph)) {
      if (total == kTooMany) break;
      const Function* function = model_.findFunction(*node);
      total = std::min(total + 1 + (function != nullptr ? of(*function, depth + 1) : 0), kTooMany);
    }
    return total;
  }

 private:
  static constexpr int64_t kTooMany = limits::kExpandedNodes + 1;

  int64_t of(const Function& function, int depth) {
    if (sizes_.emplace(&function, kTooMany).second) sizes_[&function] = of(*function.body, depth);
    return sizes_[&function];
  }

  const Model& model_;
  std::unordered_map<const Function*, int64_t> sizes_;
};

void inlineCalls(const Graph& graph, Rewriter& rewriter) {
  const Model& model = rewriter.model();
  if (model.functions.empty() || graph.owner() != nullptr) return;
  const bool fits = ExpandedSize(model).of(graph) <= limits::kExpandedNodes;
  for (const Node* node : allNodes(graph)) {
    if (model.findFunction(*node) == nullptr) continue;
    rewriter.attempt("local-function", *node, [&](Patch& patch) {
      if (!fits) return miss(*node, cat("the model would have more than ", limits::kExpandedNodes, " nodes"));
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
          .sweep = inlineCalls};
}

}  // namespace onnxfold
