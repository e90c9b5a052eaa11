#pragma once

#include "core/ops/schemas.h"

namespace onnxfold {

/// Makes nodes and infers their facts. The builder puts them into a graph; a patch holds them until it is committed.
class NodeFactory {
 public:
  virtual ~NodeFactory() = default;

  /// The ai.onnx opset for which nodes are written.
  int opset() const { return opset_; }

  virtual const Value& constant(Tensor value) = 0;
  const Value& scalar(ElementType type, double value) { return constant(Tensor::scalar(type, value)); }
  const Value& list(const Ints& values) { return constant(Tensor::list(values)); }

  /// An operator without parameters. Gives its first output.
  const Value& add(Op op, const Operands& inputs) { return addNode(draft(op, inputs)).output(); }
  /// `inputs` are the data inputs; the parameters become attributes or constant inputs, as the opset asks.
  template <class Params>
  const Value& add(Op op, const Operands& inputs, const Params& params) {
    return addNode(op, inputs, params).output();
  }
  template <class Params>
  const Node& addNode(Op op, const Operands& inputs, const Params& params) {
    NodeDraft node = draft(op, inputs);
    params.write(node);
    return addNode(std::move(node));
  }
  const Node& addNode(NodeDraft draft);
  /// A node with the operator, attributes and number of outputs of `like`, which has no subgraphs.
  const Node& addLike(const Node& like, const Operands& inputs);
  /// Takes a node that was made elsewhere, such as a clone.
  Node& adopt(std::unique_ptr<Node> node);

  NodeDraft draft(Op op, const Operands& inputs) const;

 protected:
  NodeFactory(int opset, const Schemas* schemas) : opset_(opset), schemas_(schemas) {}
  virtual Node& store(std::unique_ptr<Node> node) = 0;

 private:
  int opset_;
  const Schemas* schemas_;
};

}  // namespace onnxfold
