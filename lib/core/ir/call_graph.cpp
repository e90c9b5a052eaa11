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

/// Each copy of a node has its own names and lists, so it counts once more for so many bytes of them.
constexpr int64_t kBytesPerNode = 2048;

int64_t bytesOf(const Attribute& attribute) {
  size_t bytes = sizeof(Attribute) + attribute.name.size() + attribute.reference.size() + attribute.opaque.size();
  if (const auto* text = std::get_if<std::string>(&attribute.content)) bytes += text->size();
  if (const auto* list = std::get_if<Ints>(&attribute.content)) bytes += list->size() * sizeof(int64_t);
  if (const auto* list = std::get_if<Floats>(&attribute.content)) bytes += list->size() * sizeof(float);
  if (const auto* list = std::get_if<Strings>(&attribute.content)) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return static_cast<int64_t>(bytes);
}

int64_t bytesOf(const Value& value) {
  return static_cast<int64_t>(sizeof(Value) + value.name().size() + value.opaque.size());
}

int64_t weightOf(const Node& node) {
  auto bytes = static_cast<int64_t>(node.name.size() + node.type().size() + node.opaque.size() +
                                    node.inputCount() * sizeof(Use));
  for (size_t i = 0; i < node.outputCount(); ++i) bytes += bytesOf(node.output(i));
  for (const Attribute& attribute : node.attributes().all()) bytes += bytesOf(attribute);
  return 1 + bytes / kBytesPerNode;
}

int64_t weightOfSources(const Graph& graph) {
  auto bytes = static_cast<int64_t>(graph.name.size() + graph.opaque.size() + graph.outputs().size() * sizeof(Use));
  for (const Value* input : graph.inputs()) bytes += bytesOf(*input);
  for (const Value* constant : graph.initializers()) bytes += bytesOf(*constant);
  return bytes / kBytesPerNode;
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
    Expansion total{.nodes = weightOfSources(graph)};
    for (const Node* node : graph.nodes()) {
      total.nodes += weightOf(*node);
      const Function* function = model_.findFunction(*node);
      const Expansion* body = function != nullptr ? &expand(*function, within(around, kAsBody)) : nullptr;
      if (body != nullptr) total.addSize(*body, kAsBody);
      for (const Attribute& attribute : node->attributes().all()) {
        const bool isPassedOn = body != nullptr && body->references.contains(attribute.name);
        const Placement at = isPassedOn ? within(kAsBody, body->references.at(attribute.name)) : kAsSubgraph;
        if (isPassedOn) total.addSize({.nodes = bytesOf(attribute) / kBytesPerNode}, {.copies = at.copies});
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
      if (use != total.references.end())
        total.addSize({.nodes = bytesOf(fallback) / kBytesPerNode}, {.copies = use->second.copies});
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
