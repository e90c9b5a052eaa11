#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/ir/attribute.h"
#include "core/ir/facts.h"
#include "core/ir/op.h"

namespace onnxfold {

class Graph;
class Node;

/// One reader of a value: input `index` of `node`, or, where `node` is null, output `index` of `graph`.
struct Use {
  Node* node;
  Graph* graph;
  uint32_t index;
};

/// What a file says about a value. Only that of the main graph's inputs is trusted.
struct Declaration {
  /// Kind, type and shape. Every dim_param is a symbol; -1 and blank dimensions are fresh.
  Facts facts;
  /// The serialized ValueInfoProto without its name, or empty. `io` writes `facts` into it.
  std::string opaque;
};

/// An edge. It is a graph input, an initializer (or both), or one output of one node.
class Value {
 public:
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  ~Value();

  /// Unique in the process, and larger for a younger value. Never let the number itself reach an output.
  uint64_t id() const { return id_; }
  const std::string& name() const { return name_; }
  void setName(std::string name) { name_ = std::move(name); }

  /// The graph that defines it; null while it belongs to a patch.
  Graph* graph() const;
  const Node* producer() const { return producer_; }
  Node* producer() { return producer_; }
  const Node* producerIf(Op op) const;
  size_t outputIndex() const { return outputIndex_; }

  /// Graph outputs and nodes of subgraphs count. The order is arbitrary, but the same in every run.
  std::span<const Use> uses() const { return uses_; }
  bool isUsed() const { return !uses_.empty(); }
  /// The node that has the only use, if it is in the value's own graph.
  const Node* soleUser() const;
  const Node* soleUserIf(Op op) const;
  bool isGraphInput() const { return isInput_; }
  bool isGraphOutput() const { return outputUses_ > 0; }

  const Facts& facts() const { return facts_; }
  Facts& facts() { return facts_; }
  ElementType type() const { return facts_.type; }
  const std::optional<Dims>& shape() const { return facts_.shape; }
  std::optional<int64_t> rank() const { return facts_.rank(); }
  /// The only way to a constant. Null for an initializer that the caller may override.
  const Tensor* constant() const { return facts_.constant ? &facts_.constant : nullptr; }
  /// The stored tensor, overridable or not: for loading, saving and running.
  const Tensor* initializer() const { return initializer_ ? &initializer_ : nullptr; }

  /// Null if the file says nothing about the value.
  std::shared_ptr<const Declaration> declaration;
  /// An initializer's serialized fields that the IR does not model. Only `io` reads them.
  std::string opaque;

 private:
  friend class Graph;
  friend class Node;
  Value();

  uint64_t id_;
  std::string name_;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  uint32_t outputIndex_ = 0;
  uint32_t outputUses_ = 0;
  bool isInput_ = false;
  bool isRemoved_ = false;
  std::vector<Use> uses_;
  Facts facts_;
  Tensor initializer_;
};

/// Inputs of a node; null stands for an optional one that is left out.
using Operands = std::vector<const Value*>;

class Node {
 public:
  /// A node of no graph, which is in no use list until Graph::add takes it. `opset` is that of its domain.
  static std::unique_ptr<Node> create(Op op, int opset, const Operands& inputs, Attributes attributes = {},
                                      size_t outputs = 1);
  /// The same by name. An operator that is not in Op, or whose opset is too new, becomes Op::Unknown.
  static std::unique_ptr<Node> create(std::string_view domain, std::string_view type, int opset, const Operands& inputs,
                                      Attributes attributes, size_t outputs);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  uint64_t id() const { return id_; }
  Op op() const { return op_; }
  bool is(Op op) const { return op_ == op; }
  std::string_view type() const;
  std::string_view domain() const;
  int opset() const { return opset_; }
  /// Only to one in which the node means the same.
  void setOpset(int opset) { opset_ = opset; }
  /// The node's name, or else its first output's.
  const std::string& label() const;
  /// "Conv 'stem'", for messages.
  std::string describe() const;
  Graph* graph() const { return graph_; }
  bool isRemoved() const { return isRemoved_; }

  size_t inputCount() const { return inputs_.size(); }
  bool hasInput(size_t index) const { return inputIf(index) != nullptr; }
  const Value* inputIf(size_t index) const { return index < inputs_.size() ? inputs_[index].value : nullptr; }
  /// Throws BadInput if it is missing.
  const Value& input(size_t index) const;
  Value& input(size_t index);
  /// The input's constant, or null if it is missing or not constant.
  const Tensor* constantInput(size_t index) const;
  Operands inputs() const;
  Operands inputsWith(size_t index, const Value& replacement) const;
  void setInput(size_t index, const Value* value);

  /// An optional output that is left out is a value with no name and no use.
  size_t outputCount() const { return outputs_.size(); }
  const Value& output(size_t index = 0) const;
  Value& output(size_t index = 0);
  bool usesOutput(size_t index) const { return index < outputs_.size() && outputs_[index]->isUsed(); }

  const Attributes& attributes() const { return attributes_; }
  /// Not for graphs: `create` binds those to their owner.
  Attributes& attributes() { return attributes_; }
  bool hasSubgraphs() const { return hasSubgraphs_; }
  std::vector<Graph*> subgraphs() const;
  /// The implicit inputs: values from outside that the subgraphs read, each once, in order of first use.
  Operands captures() const;
  /// The inputs that are given, then the captures.
  Operands allInputs() const;

  std::string name;
  /// Picks among local functions of one name.
  std::string overload;
  /// Serialized fields that the IR does not model. Only `io` reads them.
  std::string opaque;
  /// Where the node would like to stand: Graph::sort breaks ties by it. Graph::add sets it if it is negative.
  int64_t position = -1;

 private:
  friend class Graph;
  struct Slot {
    Value* value = nullptr;
    /// Where this input stands in the value's use list.
    uint32_t use = 0;
  };
  Node();

  uint64_t id_;
  Op op_ = Op::Unknown;
  bool isRemoved_ = false;
  bool hasSubgraphs_ = false;
  int opset_ = 0;
  /// Domain and type, where Op does not spell them as the file did.
  std::unique_ptr<std::pair<std::string, std::string>> spelling_;
  Graph* graph_ = nullptr;
  std::vector<Slot> inputs_;
  std::vector<std::unique_ptr<Value>> outputs_;
  Attributes attributes_;
};

/// An SSA graph. Edits keep no order; `sort` restores one. What is removed stays in memory until then.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// The If, Loop or Scan whose attribute this graph is.
  Node* owner() const { return owner_; }

  /// `facts` also become its declaration.
  Value& addInput(std::string name, const Facts& facts);
  /// An input that the caller may leave out: an initializer that is no constant.
  void setDefault(Value& input, Tensor value);
  /// Turns an input into a constant.
  void freeze(Value& input, Tensor value);
  /// Drops an input that has no use.
  void removeInput(Value& input);
  const std::vector<Value*>& inputs() const { return inputs_; }

  Value& addInitializer(std::string name, Tensor value);
  /// A constant of no graph, for a patch.
  static std::unique_ptr<Value> createConstant(Tensor value);
  Value& add(std::unique_ptr<Value> constant);
  /// Drops a constant that has no use.
  void removeInitializer(Value& initializer);
  /// With the inputs that have a default, in the order in which they got their tensor.
  std::vector<Value*> initializers() const;

  /// The output's name and declaration are the value's.
  void addOutput(const Value& value);
  void setOutput(size_t index, const Value& value);
  void setOutputs(const Operands& values);
  const std::vector<Value*>& outputs() const { return outputs_; }

  /// Links the node into its inputs' use lists. A Constant's output gets its tensor.
  Node& add(std::unique_ptr<Node> node);
  /// Unlinks the node, and all nodes of its subgraphs. Its outputs must have no use by the next `sort`.
  void remove(Node& node);
  /// A snapshot. It is in topological order after `sort`, and where each node was added after its producers.
  std::vector<Node*> nodes() const;
  size_t nodeCount() const { return liveNodes_; }

  /// Moves every use of `from`, graph outputs included, to `to`.
  static void replaceUses(Value& from, const Value& to);
  /// Orders the nodes topologically and stably, in subgraphs too, and frees what was removed. Throws on a cycle.
  void sort();

  std::string name;
  /// Serialized fields that the IR does not model. Only `io` reads them.
  std::string opaque;
  /// Inference has refused one of its nodes, as it may in a branch that never runs. Rules take valid nodes for granted.
  bool hasRefusedNode = false;

 private:
  friend class Node;
  static void link(Value& value, Use use, uint32_t& place);
  static void unlink(Value& value, uint32_t place);
  void unlinkAll();

  Node* owner_ = nullptr;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Value>> sources_;
  std::vector<Value*> inputs_, initializers_, outputs_;
  std::vector<uint32_t> outputPlaces_;
  size_t liveNodes_ = 0;
  int64_t nextPosition_ = 0;
};

/// The nodes of a graph and of all graphs inside it; an owner comes before its subgraphs' nodes.
std::vector<Node*> allNodes(const Graph& graph);
/// The graph and all graphs inside it.
std::vector<Graph*> allGraphs(Graph& graph);

}  // namespace onnxfold
