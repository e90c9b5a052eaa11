#include "tool/driver/verify/bypass.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/infer/infer.h"
#include "runtime/session/session.h"

namespace onnxfold {
namespace {

/// Each stand-in needs the facts that the earlier ones lead to, which takes a pass over the graph.
constexpr size_t kMaxInferences = 64;

std::vector<Node*> unsupportedNodes(const Model& model, const Schemas* schemas) {
  std::vector<Node*> nodes = allNodes(*model.graph);
  std::erase_if(nodes, [&](const Node* node) {
    return (node->hasSubgraphs() && !node->is(Op::Unknown)) || whyUnsupported(*node, model, schemas).empty();
  });
  return nodes;
}

bool takeSameInputs(const Node& a, const Node& b) {
  for (size_t i = 0; i < std::max(a.inputCount(), b.inputCount()); ++i) {
    if (a.hasInput(i) != b.hasInput(i)) return false;
  }
  return true;
}

/// The second model's nodes that cannot run, each of which stands for one of the first model's.
class Counterparts {
 public:
  explicit Counterparts(const std::vector<Node*>& nodes) {
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      for (std::string& key : keysOf(**node)) byKey_[std::move(key)].push_back(*node);
    }
  }

  /// The likeliest one that is left, or null.
  Node* take(const Node& node) {
    for (const std::string& key : keysOf(node)) {
      for (std::vector<Node*>& nodes = byKey_[key]; !nodes.empty(); nodes.pop_back()) {
        if (taken_.insert(nodes.back()).second) return nodes.back();
      }
    }
    return nullptr;
  }

 private:
  /// From the surest sign that two nodes are one to the weakest.
  static Strings keysOf(const Node& node) {
    const std::string kind = cat(node.domain(), '\0', node.type(), '\0', node.outputCount(), '\0');
    std::string given;
    for (size_t i = 0; i < node.inputCount(); ++i) given += node.hasInput(i) ? cat(' ', i) : "";
    Strings keys;
    if (node.outputCount() > 0) keys.push_back(cat(kind, "result ", node.output().name()));
    if (!node.name.empty()) keys.push_back(cat(kind, "name ", node.name));
    keys.push_back(cat(kind, "form ", node.attributes().hash(), given));
    keys.push_back(kind);
    return keys;
  }

  std::unordered_map<std::string, std::vector<Node*>> byKey_;
  std::unordered_set<const Node*> taken_;
};

/// What the file says of a result, if that is enough to generate one and differs from the node's first input.
std::optional<Facts> ownForm(const Value& output, const Value* firstInput) {
  const Facts& hint = output.declaration != nullptr ? output.declaration->facts : output.facts();
  const bool likeInput = firstInput != nullptr && firstInput->shape() && firstInput->type() == hint.type &&
                         !contradict(hint, firstInput->facts()) &&
                         (!hint.staticShape() || sameShape(hint, firstInput->facts()));
  if (!hint.isTensor() || hint.type == ElementType::Undefined || !hint.shape || likeInput) return std::nullopt;
  return Facts::tensor(hint.type, hint.shape);
}

Value& addIdentity(Graph& graph, const Value& input, std::string name) {
  // The newest opset takes every kind of value.
  Value& output = graph.add(Node::create(Op::Identity, kNewestOpset, {&input})).output();
  output.setName(std::move(name));
  return output;
}

void standIn(Model& model, Node& node, const std::string& tag, const std::vector<std::optional<Facts>>& forms,
             bool showsInputs) {
  Graph& graph = *node.graph();
  // Only the main graph can give more outputs, and a stand-in passes on one input at most.
  if (&graph != model.graph.get() && (node.inputCount() > 1 || (!forms.empty() && forms[0]))) {
    unsupported("the runtime has no operator for ", node.describe(), ", whose inputs cannot be seen inside a subgraph");
  }
  for (size_t i = 0; i < node.inputCount() && showsInputs; ++i) {
    if (node.hasInput(i)) graph.addOutput(addIdentity(graph, node.input(i), cat("input ", i, " of ", tag)));
  }
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (!node.usesOutput(i)) continue;
    if (!forms[i] && !node.hasInput(0)) unsupported("the shape of the result of ", node.describe(), " is not known");
    const Value& source = forms[i] ? model.graph->addInput(cat("output ", i, " of ", tag), *forms[i]) : node.input(0);
    Graph::replaceUses(node.output(i), addIdentity(graph, source, node.output(i).name()));
  }
  graph.remove(node);
}

}  // namespace

std::optional<Bypass> bypassUnsupported(const Model& first, const Model& second, const Schemas* schemas) {
  const std::vector<Node*> originals = unsupportedNodes(first, schemas);
  if (originals.empty()) return std::nullopt;
  const std::string obstacle = whyUnsupported(*originals[0], first, schemas);
  const auto hasSubgraphs = [](const Node* node) { return node->hasSubgraphs(); };
  if (first.opset() > kNewestOpset || originals.size() == allNodes(*first.graph).size() ||
      std::any_of(originals.begin(), originals.end(), hasSubgraphs))
    unsupported(obstacle);

  Bypass bypass{first.clone(), second.clone()};
  const std::vector<Node*> candidates = unsupportedNodes(bypass.second, schemas);
  const std::vector<Node*> nodes = unsupportedNodes(bypass.first, schemas);
  if (candidates.size() != nodes.size()) unsupported(obstacle);
  Counterparts counterparts(candidates);
  for (size_t index = 0; index < nodes.size(); ++index) {
    Node& node = *nodes[index];
    Node* counterpart = counterparts.take(node);
    if (counterpart == nullptr) unsupported(obstacle);
    if (counterpart->attributes() != node.attributes())
      bypass.difference = cat("the attributes of ", node.describe(), " differ");
    const std::string name = printable(cat(node.domain(), node.domain().empty() ? "" : ".", node.type()));
    if (std::find(bypass.operators.begin(), bypass.operators.end(), name) == bypass.operators.end())
      bypass.operators.push_back(name);
    if (!takeSameInputs(node, *counterpart))
      bypass.difference = cat("the inputs that ", node.describe(), " is given differ");
    if (!bypass.difference.empty()) return bypass;
    std::vector<std::optional<Facts>> forms(node.outputCount());
    for (size_t i = 0; i < forms.size(); ++i) forms[i] = ownForm(node.output(i), node.inputIf(0));
    const std::string tag = cat(node.describe(), " #", index);
    // Outputs are compared by position, so both models must gain the same ones.
    const bool showsInputs =
        node.graph() == bypass.first.graph.get() && counterpart->graph() == bypass.second.graph.get();
    standIn(bypass.first, node, tag, forms, showsInputs);
    standIn(bypass.second, *counterpart, tag, forms, showsInputs);
    try {
      if (index < kMaxInferences || index + 1 == nodes.size()) inferFacts(bypass.first, schemas);
    } catch (const Error&) {
      unsupported(obstacle, ", and the shape of its result is not known");
    }
  }
  try {
    inferFacts(bypass.second, schemas);
  } catch (const Error& error) {
    bypass.difference = cat("the second model does not take the first one's results of ", join(bypass.operators, ", "),
                            ": ", error.what());
  }
  return bypass;
}

}  // namespace onnxfold
