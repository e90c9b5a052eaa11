#include "core/ir/clone.h"

#include "core/base/error.h"

namespace onnxfold {
namespace {

/// Copies nodes and graphs. Inside a function's body it also binds the references to the call's attributes.
class Cloner {
 public:
  explicit Cloner(ValueMap& map, const Function* function = nullptr, const Node* call = nullptr)
      : map_(map), function_(function), call_(call) {}

  std::unique_ptr<Node> node(const Node& original) {
    Operands inputs = original.inputs();
    for (const Value*& input : inputs) input = translate(input);
    auto copy =
        original.is(Op::Unknown) || original.domain() != opDomain(original.op())
            ? Node::create(original.domain(), original.type(), original.opset(), inputs, attributes(original),
                           original.outputCount())
            : Node::create(original.op(), original.opset(), inputs, attributes(original), original.outputCount());
    copy->name = original.name;
    copy->overload = original.overload;
    copy->opaque = original.opaque;
    for (size_t i = 0; i < original.outputCount(); ++i) {
      copy->output(i).setName(original.output(i).name());
      copy->output(i).facts() = original.output(i).facts();
      enter(original.output(i), copy->output(i));
    }
    return copy;
  }

  std::unique_ptr<Graph> graph(const Graph& original) {
    auto copy = std::make_unique<Graph>();
    for (const Value* input : original.inputs()) enter(*input, copy->addInput(input->name(), input->facts()));
    fill(original, *copy);
    return copy;
  }

  /// All but the inputs.
  void fill(const Graph& original, Graph& copy) {
    copy.name = original.name;
    copy.opaque = original.opaque;
    copy.hasRefusedNode = original.hasRefusedNode;
    for (const Value* value : original.initializers()) {
      if (value->isGraphInput()) {
        copy.setDefault(const_cast<Value&>(*map_.at(value)), *value->initializer());
      } else {
        enter(*value, copy.addInitializer(value->name(), *value->initializer()));
      }
    }
    const std::vector<Node*> nodes = original.nodes();
    for (const Node* each : nodes) copy.add(node(*each)).position = each->position;
    for (const Node* each : nodes) mendEarlyUses(*each, original, copy);
    for (const Value* output : original.outputs()) {
      const Value* copied = translate(output);
      if (copied == nullptr) badInput("the output ", quote(output->name()), " is an input that the call leaves out");
      copy.addOutput(*copied);
    }
  }

 private:
  const Value* translate(const Value* value) const {
    const auto found = map_.find(value);
    return found == map_.end() ? value : found->second;
  }

  void enter(const Value& original, Value& copy) {
    copy.declaration = original.declaration;
    copy.opaque = original.opaque;
    map_[&original] = &copy;
  }

  /// A node that was copied before its producer still reads the original value.
  void mendEarlyUses(const Node& producer, const Graph& original, const Graph& copy) {
    for (size_t i = 0; i < producer.outputCount(); ++i) {
      const Value& value = producer.output(i);
      for (const Use use : std::vector<Use>(value.uses().begin(), value.uses().end())) {
        const Graph* graph = use.graph;
        while (graph != nullptr && graph != &original && graph != &copy)
          graph = graph->owner() != nullptr ? graph->owner()->graph() : nullptr;
        if (graph != &copy) continue;
        if (use.node != nullptr) {
          use.node->setInput(use.index, map_.at(&value));
        } else {
          use.graph->setOutput(use.index, *map_.at(&value));
        }
      }
    }
  }

  Attributes attributes(const Node& original) {
    Attributes copies;
    for (const Attribute& attribute : original.attributes().all()) {
      const Attribute* source = &attribute;
      if (call_ != nullptr && !attribute.reference.empty()) {
        source = call_->attributes().find(attribute.reference);
        if (source == nullptr) source = function_->defaults.find(attribute.reference);
        if (source == nullptr) continue;
      }
      Attribute& copy = copies.all().emplace_back(*source);
      copy.name = attribute.name;
      // References in a graph that the caller passes are the caller's own.
      Cloner inner = source == &attribute ? *this : Cloner(map_);
      if (auto* subgraph = std::get_if<GraphPtr>(&copy.content)) *subgraph = inner.graph(**subgraph);
      if (auto* list = std::get_if<std::vector<GraphPtr>>(&copy.content)) {
        for (GraphPtr& subgraph : *list) subgraph = inner.graph(*subgraph);
      }
    }
    return copies;
  }

  ValueMap& map_;
  const Function* function_;
  const Node* call_;
};

}  // namespace

std::unique_ptr<Node> cloneNode(const Node& node, ValueMap& map) { return Cloner(map).node(node); }

std::unique_ptr<Graph> cloneGraph(const Graph& graph, ValueMap& map) { return Cloner(map).graph(graph); }

std::unique_ptr<Graph> instantiate(const Function& function, const Node& call) {
  const std::vector<Value*>& formals = function.body->inputs();
  require(call.inputCount() <= formals.size(), "the call has ", call.inputCount(), " inputs, but function ",
          quote(function.name), " takes ", formals.size());
  require(call.outputCount() <= function.body->outputs().size(), "the call has more outputs than function ",
          quote(function.name));
  auto body = std::make_unique<Graph>();
  ValueMap map;
  for (size_t i = 0; i < formals.size(); ++i) {
    map[formals[i]] = call.hasInput(i) ? &body->addInput(formals[i]->name(), {}) : nullptr;
  }
  Cloner(map, &function, &call).fill(*function.body, *body);
  body->sort();
  return body;
}

}  // namespace onnxfold
