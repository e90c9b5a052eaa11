#include <atomic>
#include <unordered_set>

#include "core/base/error.h"
#include "core/ir/graph.h"

namespace onnxfold {
namespace {

uint64_t nextId() {
  static std::atomic<uint64_t> counter = 0;
  return counter.fetch_add(1, std::memory_order_relaxed);
}

[[noreturn]] void reportMissing(const Node& node, std::string_view side, size_t index) {
  try {
    badInput(side, ' ', index, " is missing");
  } catch (Error& error) {
    error.atNode(node.describe());
    throw;
  }
}

bool isDefinedInside(const Value& value, const Node& owner) {
  for (const Graph* graph = value.graph(); graph != nullptr && graph->owner() != nullptr;
       graph = graph->owner()->graph()) {
    if (graph->owner() == &owner) return true;
  }
  return false;
}

}  // namespace

Value::Value() : id_(nextId()) {}
Value::~Value() = default;

Graph* Value::graph() const { return producer_ != nullptr ? producer_->graph() : graph_; }

const Node* Value::producerIf(Op op) const { return producer_ != nullptr && producer_->is(op) ? producer_ : nullptr; }

const Node* Value::soleUser() const { return uses_.size() == 1 && uses_[0].graph == graph() ? uses_[0].node : nullptr; }

const Node* Value::soleUserIf(Op op) const {
  const Node* user = soleUser();
  return user != nullptr && user->is(op) ? user : nullptr;
}

Node::Node() : id_(nextId()) {}
Node::~Node() = default;

std::unique_ptr<Node> Node::create(Op op, int opset, const Operands& inputs, Attributes attributes, size_t outputs) {
  std::unique_ptr<Node> node(new Node);
  node->op_ = op;
  node->opset_ = opset;
  node->attributes_ = std::move(attributes);
  node->inputs_.reserve(inputs.size());
  // Rules see a const graph; only a graph that takes the node touches these values.
  for (const Value* input : inputs) node->inputs_.push_back({const_cast<Value*>(input)});
  for (size_t i = 0; i < outputs; ++i) {
    node->outputs_.push_back(std::unique_ptr<Value>(new Value));
    node->outputs_[i]->producer_ = node.get();
    node->outputs_[i]->outputIndex_ = i;
  }
  for (Graph* subgraph : node->subgraphs()) {
    subgraph->owner_ = node.get();
    node->hasSubgraphs_ = true;
  }
  return node;
}

std::unique_ptr<Node> Node::create(std::string_view domain, std::string_view type, int opset, const Operands& inputs,
                                   Attributes attributes, size_t outputs) {
  Op op = findOp(domain, type);
  if (opset < firstOpset(op) || opset > newestOpset(domain)) op = Op::Unknown;
  auto node = create(op, opset, inputs, std::move(attributes), outputs);
  if (op == Op::Unknown || domain != opDomain(op)) {
    node->spelling_ = std::make_unique<std::pair<std::string, std::string>>(domain, type);
  }
  return node;
}

std::string_view Node::type() const { return spelling_ ? spelling_->second : opType(op_); }
std::string_view Node::domain() const { return spelling_ ? spelling_->first : opDomain(op_); }
const std::string& Node::label() const { return name.empty() && !outputs_.empty() ? outputs_[0]->name() : name; }

std::string Node::describe() const {
  const std::string prefix = isStandardDomain(domain()) ? "" : cat(domain(), '.');
  return cat(printable(cat(prefix, type())), label().empty() ? "" : cat(' ', quote(label())));
}

const Value& Node::input(size_t index) const {
  if (!hasInput(index)) reportMissing(*this, "input", index);
  return *inputs_[index].value;
}

Value& Node::input(size_t index) { return const_cast<Value&>(static_cast<const Node&>(*this).input(index)); }

const Tensor* Node::constantInput(size_t index) const { return hasInput(index) ? input(index).constant() : nullptr; }

Operands Node::inputs() const {
  Operands values;
  values.reserve(inputs_.size());
  for (const Slot& slot : inputs_) values.push_back(slot.value);
  return values;
}

Operands Node::inputsWith(size_t index, const Value& replacement) const {
  Operands values = inputs();
  if (index >= values.size()) values.resize(index + 1);
  values[index] = &replacement;
  return values;
}

void Node::setInput(size_t index, const Value* value) {
  if (index >= inputs_.size()) inputs_.resize(index + 1);
  Slot& slot = inputs_[index];
  const bool linked = graph_ != nullptr && !isRemoved_;
  if (linked && slot.value != nullptr) Graph::unlink(*slot.value, slot.use);
  slot.value = const_cast<Value*>(value);
  if (linked && value != nullptr) Graph::link(*slot.value, {this, graph_, static_cast<uint32_t>(index)}, slot.use);
}

const Value& Node::output(size_t index) const {
  if (index >= outputs_.size()) reportMissing(*this, "output", index);
  return *outputs_[index];
}

Value& Node::output(size_t index) { return const_cast<Value&>(static_cast<const Node&>(*this).output(index)); }

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes_.all()) {
    for (Graph* graph : attribute.graphs()) graphs.push_back(graph);
  }
  return graphs;
}

Operands Node::allInputs() const {
  Operands values = inputs();
  std::erase(values, nullptr);
  for (const Value* captured : captures()) values.push_back(captured);
  return values;
}

Operands Node::captures() const {
  Operands captured;
  if (!hasSubgraphs_) return captured;
  std::unordered_set<const Value*> seen;
  const auto note = [&](const Value* value) {
    if (value != nullptr && !isDefinedInside(*value, *this) && seen.insert(value).second) captured.push_back(value);
  };
  for (Graph* subgraph : subgraphs()) {
    for (const Graph* graph : allGraphs(*subgraph)) {
      for (const Node* node : graph->nodes()) {
        for (const Slot& slot : node->inputs_) note(slot.value);
      }
      for (const Value* output : graph->outputs()) note(output);
    }
  }
  return captured;
}

}  // namespace onnxfold
