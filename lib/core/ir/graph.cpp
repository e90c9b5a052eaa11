#include "core/ir/graph.h"

#include <algorithm>

#include "core/base/error.h"

namespace onnxfold {
namespace {

/// No tensor for a sparse value, or for a reference in a function.
Tensor valueOfConstant(const Node& node) {
  if (node.attributes().all().size() != 1) return {};
  const Attribute::Content& content = node.attributes().all()[0].content;
  if (const auto* tensor = std::get_if<Tensor>(&content)) return *tensor;
  if (const auto* number = std::get_if<int64_t>(&content)) return Tensor::of({}, Ints{*number});
  if (const auto* number = std::get_if<float>(&content)) return Tensor::of({}, Floats{*number});
  if (const auto* text = std::get_if<std::string>(&content)) return Tensor::ofStrings({}, {*text});
  if (const auto* list = std::get_if<Ints>(&content)) return Tensor::list(*list);
  if (const auto* list = std::get_if<Floats>(&content)) return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<Strings>(&content)) return Tensor::ofStrings({std::ssize(*list)}, *list);
  return {};
}

}  // namespace

Graph::Graph() = default;

// Its nodes may use values of a graph that lives on.
Graph::~Graph() { unlinkAll(); }

void Graph::link(Value& value, Use use, uint32_t& place) {
  place = value.uses_.size();
  value.uses_.push_back(use);
  if (use.node == nullptr) ++value.outputUses_;
}

void Graph::unlink(Value& value, uint32_t place) {
  if (value.uses_[place].node == nullptr) --value.outputUses_;
  const Use moved = value.uses_[place] = value.uses_.back();
  (moved.node != nullptr ? moved.node->inputs_[moved.index].use : moved.graph->outputPlaces_[moved.index]) = place;
  value.uses_.pop_back();
}

void Graph::unlinkAll() {
  setOutputs({});
  for (const auto& node : nodes_) remove(*node);
}

Value& Graph::addInput(std::string name, const Facts& facts) {
  Value& input = *sources_.emplace_back(std::unique_ptr<Value>(new Value));
  input.name_ = std::move(name);
  input.graph_ = this;
  input.isInput_ = true;
  input.facts_ = facts;
  input.declaration = std::make_shared<Declaration>(Declaration{facts, {}});
  inputs_.push_back(&input);
  return input;
}

void Graph::setDefault(Value& input, Tensor value) {
  if (!input.initializer_) initializers_.push_back(&input);
  input.initializer_ = std::move(value);
}

void Graph::freeze(Value& input, Tensor value) {
  input.facts_ = Facts::of(value);
  setDefault(input, std::move(value));
  input.isInput_ = false;
  std::erase(inputs_, &input);
}

void Graph::removeInput(Value& input) {
  std::erase(inputs_, &input);
  input.isRemoved_ = true;
}

std::unique_ptr<Value> Graph::createConstant(Tensor value) {
  std::unique_ptr<Value> constant(new Value);
  constant->facts_ = Facts::of(value);
  constant->initializer_ = std::move(value);
  return constant;
}

Value& Graph::add(std::unique_ptr<Value> constant) {
  constant->graph_ = this;
  initializers_.push_back(constant.get());
  return *sources_.emplace_back(std::move(constant));
}

Value& Graph::addInitializer(std::string name, Tensor value) {
  Value& initializer = add(createConstant(std::move(value)));
  initializer.name_ = std::move(name);
  return initializer;
}

void Graph::removeInitializer(Value& initializer) { initializer.isRemoved_ = true; }

std::vector<Value*> Graph::initializers() const {
  std::vector<Value*> live = initializers_;
  std::erase_if(live, [](const Value* value) { return value->isRemoved_; });
  return live;
}

void Graph::addOutput(const Value& value) {
  const auto index = static_cast<uint32_t>(outputs_.size());
  link(*outputs_.emplace_back(const_cast<Value*>(&value)), {nullptr, this, index}, outputPlaces_.emplace_back());
}

void Graph::setOutput(size_t index, const Value& value) {
  unlink(*outputs_.at(index), outputPlaces_[index]);
  outputs_[index] = const_cast<Value*>(&value);
  link(*outputs_[index], {nullptr, this, static_cast<uint32_t>(index)}, outputPlaces_[index]);
}

void Graph::setOutputs(const Operands& values) {
  for (size_t i = 0; i < outputs_.size(); ++i) unlink(*outputs_[i], outputPlaces_[i]);
  outputs_.clear();
  outputPlaces_.clear();
  for (const Value* value : values) addOutput(*value);
}

Node& Graph::add(std::unique_ptr<Node> node) {
  Node& added = *nodes_.emplace_back(std::move(node));
  added.graph_ = this;
  if (added.position < 0) added.position = nextPosition_;
  nextPosition_ = std::max(nextPosition_, added.position + 1);
  ++liveNodes_;
  for (uint32_t i = 0; i < added.inputs_.size(); ++i) {
    Node::Slot& slot = added.inputs_[i];
    if (slot.value != nullptr) link(*slot.value, {&added, this, i}, slot.use);
  }
  if (added.is(Op::Constant) && added.outputCount() == 1) {
    if (const Tensor value = valueOfConstant(added)) added.output().facts_ = Facts::of(value);
  }
  return added;
}

void Graph::remove(Node& node) {
  if (node.isRemoved_) return;
  node.isRemoved_ = true;
  --liveNodes_;
  for (const Node::Slot& slot : node.inputs_) {
    if (slot.value != nullptr) unlink(*slot.value, slot.use);
  }
  if (!node.hasSubgraphs_) return;
  for (Graph* subgraph : node.subgraphs()) {
    // A graph that was handed on to another node belongs to that one.
    if (subgraph->owner_ == &node) subgraph->unlinkAll();
  }
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> live;
  live.reserve(liveNodes_);
  for (const auto& node : nodes_) {
    if (!node->isRemoved_) live.push_back(node.get());
  }
  return live;
}

void Graph::replaceUses(Value& from, const Value& to) {
  if (&from == &to) return;
  while (!from.uses_.empty()) {
    const Use use = from.uses_.back();
    if (use.node != nullptr) {
      use.node->setInput(use.index, &to);
    } else {
      use.graph->setOutput(use.index, to);
    }
  }
}

std::vector<Node*> allNodes(const Graph& graph) {
  std::vector<Node*> result;
  for (Node* node : graph.nodes()) {
    result.push_back(node);
    if (!node->hasSubgraphs()) continue;
    for (const Graph* subgraph : node->subgraphs()) {
      const std::vector<Node*> inner = allNodes(*subgraph);
      result.insert(result.end(), inner.begin(), inner.end());
    }
  }
  return result;
}

std::vector<Graph*> allGraphs(Graph& graph) {
  std::vector<Graph*> result = {&graph};
  for (const Node* node : allNodes(graph)) {
    if (!node->hasSubgraphs()) continue;
    for (Graph* subgraph : node->subgraphs()) result.push_back(subgraph);
  }
  return result;
}

}  // namespace onnxfold
