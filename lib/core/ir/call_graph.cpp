#include "core/ir/call_graph.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/limits.h"

namespace onnxfold {
namespace {

/// How often a graph is copied into another, and how deep the deepest copy stands.
struct Placement {
  int64_t copies = 0;
  int callDepth = 0, subgraphDepth = 0;
};

constexpr Placement kAsSubgraph{1, 0, 1}, kAsBody{1, 1, 0};

/// Where a graph stands if `outer` places the graph in which `inner` places it.
Placement within(const Placement& outer, const Placement& inner) {
  return {std::min(outer.copies * inner.copies, limits::kExpandedNodes + 1), outer.callDepth + inner.callDepth,
          outer.subgraphDepth + inner.subgraphDepth};
}

void checkLimits(int64_t nodes, int callDepth, int subgraphDepth) {
  if (nodes > limits::kExpandedNodes) {
    unsupported("its functions expand to more than the limit of ", limits::kExpandedNodes, " nodes");
  }
  if (callDepth > limits::kFunctionDepth) {
    unsupported("its function calls are nested deeper than the limit of ", limits::kFunctionDepth);
  }
  if (subgraphDepth > limits::kSubgraphDepth) {
    unsupported("its functions' subgraphs are nested deeper than the limit of ", limits::kSubgraphDepth);
  }
}

/// The size of a graph once every call in it is replaced by the function's body.
struct Expansion {
  void addSize(const Expansion& part, const Placement& at) {
    nodes += part.nodes * at.copies;
    callDepth = std::max(callDepth, part.callDepth + at.callDepth);
    subgraphDepth = std::max(subgraphDepth, part.subgraphDepth + at.subgraphDepth);
    checkLimits(nodes, callDepth, subgraphDepth);
  }

  void addReference(std::string_view name, const Placement& at) {
    Placement& sum = references[name];
    sum = {std::min(sum.copies + at.copies, limits::kExpandedNodes + 1), std::max(sum.callDepth, at.callDepth),
           std::max(sum.subgraphDepth, at.subgraphDepth)};
  }

  int64_t nodes = 0;
  int callDepth = 0, subgraphDepth = 0;
  /// Inside a function: where the caller's attributes end up, any of which may be a graph.
  std::map<std::string_view, Placement> references;
};

class CallGraph {
 public:
  explicit CallGraph(const Model& model) : model_(model) {}

  /// `around` holds the depths at which the graph stands, which bound this recursion.
  Expansion expand(const Graph& graph, const Placement& around) {
    checkLimits(0, around.callDepth, around.subgraphDepth);
    Expansion total;
    for (const Node* node : graph.nodes()) {
      ++total.nodes;
      const Function* function = model_.findFunction(*node);
      const Expansion* body = function != nullptr ? &expand(*function, within(around, kAsBody)) : nullptr;
      if (body != nullptr) total.addSize(*body, kAsBody);
      for (const Attribute& attribute : node->attributes().all()) {
        const bool isPassedOn = body != nullptr && body->references.contains(attribute.name);
        const Placement at = isPassedOn ? within(kAsBody, body->references.at(attribute.name)) : kAsSubgraph;
        if (!attribute.reference.empty()) total.addReference(attribute.reference, at);
        for (const Graph* subgraph : attribute.graphs()) {
          const Expansion part = expand(*subgraph, within(around, kAsSubgraph));
          total.addSize(part, at);
          for (const auto& [name, inner] : part.references) total.addReference(name, within(at, inner));
        }
      }
    }
    return total;
  }

  const Expansion& expand(const Function& function, const Placement& around) {
    const auto [place, isNew] = functions_.try_emplace(&function);
    std::optional<Expansion>& known = place->second;
    if (known) return *known;
    require(isNew, "function ", quote(function.name), " is recursive: it ends up calling itself");
    Expansion total = expand(*function.body, around);
    // A default counts whether or not a call takes it.
    for (const Attribute& fallback : function.defaults.all()) {
      const auto use = total.references.find(fallback.name);
      for (const Graph* graph : fallback.graphs()) {
        total.addSize(expand(*graph, within(around, kAsSubgraph)),
                      use != total.references.end() ? use->second : kAsSubgraph);
      }
    }
    return known.emplace(std::move(total));
  }

 private:
  const Model& model_;
  /// Nothing while the function is being expanded.
  std::unordered_map<const Function*, std::optional<Expansion>> functions_;
};

}  // namespace

int64_t expandedNodeCount(const Model& model) { return CallGraph(model).expand(*model.graph, {}).nodes; }

void checkCallGraph(const Model& model) {
  if (model.functions.empty()) return;
  CallGraph calls(model);
  calls.expand(*model.graph, {});
  for (const Function& function : model.functions) calls.expand(function, {});
}

std::vector<const Graph*> graphsOf(const Function& function) {
  std::vector<const Graph*> graphs = {function.body.get()};
  for (const Attribute& fallback : function.defaults.all()) {
    for (const Graph* graph : fallback.graphs()) graphs.push_back(graph);
  }
  return graphs;
}

}  // namespace onnxfold
