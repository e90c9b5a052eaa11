#include "core/builder/node_factory.h"

#include "core/infer/infer.h"

namespace onnxfold {

NodeDraft NodeFactory::draft(Op op, const Operands& inputs) const {
  NodeDraft node;
  node.op = op;
  node.opset = isStandardDomain(opDomain(op)) ? opset_ : 1;
  node.inputs = inputs;
  return node;
}

const Node& NodeFactory::addNode(NodeDraft draft) {
  for (auto& [index, tensor] : draft.constants) {
    if (index >= draft.inputs.size()) draft.inputs.resize(index + 1);
    draft.inputs[index] = &constant(std::move(tensor));
  }
  while (!draft.inputs.empty() && draft.inputs.back() == nullptr) draft.inputs.pop_back();
  return adopt(Node::create(draft.op, draft.opset, draft.inputs, std::move(draft.attributes), draft.outputs));
}

const Node& NodeFactory::addLike(const Node& like, const Operands& inputs) {
  return addNode({like.op(), like.opset(), inputs, like.attributes(), {}, like.outputCount()});
}

Node& NodeFactory::adopt(std::unique_ptr<Node> node) {
  Node& stored = store(std::move(node));
  inferInPlace(stored, schemas_);
  return stored;
}

}  // namespace onnxfold
