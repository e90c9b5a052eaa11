#include "tool/driver/outline/outline.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/base/text.h"
#include "core/infer/infer.h"
#include "core/ir/node_text.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/outline/node_pairs.h"

namespace onnxfold {
namespace {

using Kind = NodeOutline::Kind;

/// "encoder/layer.0/" for "/encoder/layer.0/Add".
std::string scopeOf(const std::string& label) {
  const size_t start = label.find_first_not_of('/'), end = label.rfind('/');
  return end == std::string::npos || end < start ? "" : label.substr(start, end + 1 - start);
}

/// Each node, with the one beside which it is drawn. That is itself, unless it works on weights alone: files often
/// begin with all of those, far from their readers.
std::vector<std::pair<const Node*, const Node*>> drawingOrder(const Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  std::unordered_set<const Node*> onWeights;
  for (const Node* node : nodes) {
    const auto isWeight = [&](const Value* input) {
      return input->initializer() != nullptr || onWeights.contains(input->producer());
    };
    if (std::ranges::all_of(node->allInputs(), isWeight)) onWeights.insert(node);
  }
  std::unordered_map<const Node*, size_t> anchors;
  for (size_t i = nodes.size(); i-- > 0;) {
    const size_t anchor = anchors.emplace(nodes[i], i).first->second;
    for (const Value* input : nodes[i]->allInputs()) {
      if (!onWeights.contains(input->producer())) continue;
      size_t& first = anchors.emplace(input->producer(), anchor).first->second;
      first = std::min(first, anchor);
    }
  }
  std::vector<std::pair<const Node*, const Node*>> order;
  order.reserve(nodes.size());
  for (const Node* node : nodes) order.emplace_back(node, nodes[anchors.at(node)]);
  std::ranges::stable_sort(order, {}, [&](const auto& entry) { return anchors.at(entry.first); });
  return order;
}

class Outliner {
 public:
  explicit Outliner(const Model& given) : model(given.clone()) {
    try {
      inferFacts(model, &onnxSchemas());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A picture helps most with a broken model. The nodes before the fault have their shapes.
    }
    addGraph(*model.graph, "");
    for (const Function& function : model.functions) addGraph(*function.body, cat("function ", function.name, '/'));
  }

  Model model;
  GraphOutline outline;
  std::unordered_map<const Node*, size_t> places;

 private:
  size_t tensorOf(const Value& value) {
    const auto [entry, isNew] = tensors_.emplace(&value, outline.tensors.size());
    if (!isNew) return entry->second;
    const Tensor* stored = value.constant() != nullptr ? value.constant() : value.initializer();
    const bool isUnknown = value.type() == ElementType::Undefined && value.declaration;
    outline.tensors.push_back({value.name(), describe(isUnknown ? value.declaration->facts : value.facts()),
                               stored != nullptr ? elementsText(*stored).value_or("") : "", stored != nullptr});
    return entry->second;
  }

  void addGraph(const Graph& graph, const std::string& scope) {
    for (const Value* input : graph.inputs()) {
      if (input->initializer() != nullptr) continue;
      outline.nodes.push_back(
          {.kind = Kind::Input, .op = "input", .label = input->name(), .scope = scope, .outputs = {tensorOf(*input)}});
    }
    for (const auto& [node, anchor] : drawingOrder(graph)) {
      if (computes(*node)) addNode(*node, scope + scopeOf(anchor->label()));
    }
    if (graph.owner() != nullptr) return;
    for (const Value* output : graph.outputs()) {
      outline.nodes.push_back({.kind = Kind::Output,
                               .op = "output",
                               .label = output->name(),
                               .scope = scope,
                               .inputs = {tensorOf(*output)}});
    }
  }

  void addNode(const Node& node, const std::string& scope) {
    NodeOutline entry{.op = std::string(node.type()), .label = node.label(), .scope = scope};
    if (!isStandardDomain(node.domain())) entry.attributes.emplace_back("domain", node.domain());
    for (const Value* input : node.inputs()) {
      if (input != nullptr) entry.inputs.push_back(tensorOf(*input));
    }
    for (const Attribute& attribute : node.attributes().all()) {
      entry.attributes.emplace_back(attribute.name, attributeText(&attribute));
      for (const Graph* body : attribute.graphs()) {
        addGraph(*body, cat(entry.scope, node.type(), ' ', attribute.name, '/'));
        for (const Value* output : body->outputs()) entry.inputs.push_back(tensorOf(*output));
      }
    }
    for (size_t i = 0; i < node.outputCount(); ++i) {
      if (!node.output(i).name().empty()) entry.outputs.push_back(tensorOf(node.output(i)));
    }
    places.emplace(&node, outline.nodes.size());
    outline.nodes.push_back(std::move(entry));
  }

  std::unordered_map<const Value*, size_t> tensors_;
};

/// Constants count by their contents. A lazy one is a rewrite's work, and not worth computing once more.
bool isSameInput(const Value& before, const Value& after) {
  const Tensor *old = before.constant(), *now = after.constant();
  return old != nullptr && now != nullptr ? !now->isLazy() && *old == *now : before.name() == after.name();
}

void link(GraphOutline& first, size_t a, GraphOutline& second, size_t b, const Strings& differences) {
  first.nodes[a].partner = b;
  second.nodes[b].partner = a;
  first.nodes[a].differences = second.nodes[b].differences = differences;
}

void pairPorts(GraphOutline& first, GraphOutline& second) {
  const auto keyOf = [](const NodeOutline& port) { return cat(port.op, ' ', port.scope, ' ', port.label); };
  const auto typeOf = [](const GraphOutline& graph, const NodeOutline& port) {
    return graph.tensors[port.kind == Kind::Input ? port.outputs[0] : port.inputs[0]].type;
  };
  std::multimap<std::string, size_t> ports;
  for (size_t i = 0; i < second.nodes.size(); ++i) {
    if (second.nodes[i].kind != Kind::Operator) ports.emplace(keyOf(second.nodes[i]), i);
  }
  for (size_t i = 0; i < first.nodes.size(); ++i) {
    const NodeOutline& port = first.nodes[i];
    if (port.kind == Kind::Operator) continue;
    const auto same = ports.extract(keyOf(port));
    if (!same) continue;
    const std::string from = typeOf(first, port), to = typeOf(second, second.nodes[same.mapped()]);
    // An output's shape may merely be better known.
    const bool differs = port.kind == Kind::Input && from != to;
    link(first, i, second, same.mapped(), differs ? Strings{cat("type: ", from, " -> ", to)} : Strings());
  }
}

}  // namespace

GraphOutline outlineOf(const Model& model) { return Outliner(model).outline; }

std::vector<GraphOutline> outlinesOf(const Model& earlier, const Model& later) {
  Outliner first(earlier), second(later);
  for (const auto& [before, after] : pairNodes(first.model, second.model)) {
    if (!before || !after) continue;
    link(first.outline, first.places.at(*before), second.outline, second.places.at(*after),
         nodeDifferences(**before, **after, isSameInput));
  }
  pairPorts(first.outline, second.outline);
  return {std::move(first.outline), std::move(second.outline)};
}

}  // namespace onnxfold
