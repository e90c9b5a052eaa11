#include "io/onnx/call_graph.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "core/base/error.h"
#include "core/base/limits.h"

namespace onnxfold {
namespace {

/// The size of a graph once every call in it is replaced by the function's body.
struct Expansion {
  int64_t nodes = 0;
  int callDepth = 0, subgraphDepth = 0;
};

class CallGraph {
 public:
  explicit CallGraph(const Model& model) {
    for (const Function& function : model.functions) {
      const Key key{function.domain, function.name, function.overload};
      require(callees_.emplace(key, Callee{&function}).second, "function ", quote(function.name), " is defined twice");
    }
  }

  /// `around` holds the depths at which the graph stands.
  Expansion expand(const Graph& graph, Expansion around) {
    checkLimits(around);
    Expansion total;
    const auto add = [&](const Expansion& part, int calls, int subgraphs) {
      total.nodes += part.nodes;
      total.callDepth = std::max(total.callDepth, part.callDepth + calls);
      total.subgraphDepth = std::max(total.subgraphDepth, part.subgraphDepth + subgraphs);
      checkLimits(total);
    };
    for (const Node* node : graph.nodes()) {
      ++total.nodes;
      for (const Graph* subgraph : node->subgraphs()) {
        add(expand(*subgraph, {0, around.callDepth, around.subgraphDepth + 1}), 0, 1);
      }
      const auto callee = callees_.find({node->domain(), node->type(), node->overload});
      if (callee != callees_.end()) add(expand(callee->second, {0, around.callDepth + 1, around.subgraphDepth}), 1, 0);
    }
    return total;
  }

  void expandUncalled() {
    for (auto& [key, callee] : callees_) expand(callee, {});
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  struct Callee {
    const Function* function;
    bool isEntered = false;
    std::optional<Expansion> expansion;
  };

  Expansion expand(Callee& callee, const Expansion& around) {
    if (callee.expansion) return *callee.expansion;
    require(!callee.isEntered, "function ", quote(callee.function->name), " is recursive: it ends up calling itself");
    callee.isEntered = true;
    callee.expansion = expand(*callee.function->body, around);
    return *callee.expansion;
  }

  static void checkLimits(const Expansion& expansion) {
    if (expansion.nodes > limits::kExpandedNodes) {
      unsupported("its functions expand to more than the limit of ", limits::kExpandedNodes, " nodes");
    }
    if (expansion.callDepth > limits::kFunctionDepth) {
      unsupported("its function calls are nested deeper than the limit of ", limits::kFunctionDepth);
    }
    if (expansion.subgraphDepth > limits::kSubgraphDepth) {
      unsupported("its functions' subgraphs are nested deeper than the limit of ", limits::kSubgraphDepth);
    }
  }

  std::map<Key, Callee> callees_;
};

}  // namespace

std::string findOpsetConflict(const Model& model) {
  const int opset = model.opset();
  for (const Function& function : model.functions) {
    for (const Node* node : allNodes(*function.body)) {
      if (!isStandardDomain(node->domain()) || opset == 0 || node->opset() == opset) continue;
      const auto schemaIn = [&](int version) {
        return onnx::OpSchemaRegistry::Schema(std::string(node->type()), version);
      };
      if (schemaIn(node->opset()) == schemaIn(opset)) continue;
      return cat("function ", quote(function.name), " has ", printable(node->type()), " of opset ", node->opset(),
                 ", which differs from that of the model's opset ", opset);
    }
  }
  return "";
}

int64_t expandedNodeCount(const Model& model) { return CallGraph(model).expand(*model.graph, {}).nodes; }

void checkCallGraph(const Model& model) {
  if (model.functions.empty()) return;
  CallGraph calls(model);
  calls.expand(*model.graph, {});
  calls.expandUncalled();
}

}  // namespace onnxfold
