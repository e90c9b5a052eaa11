#pragma once

#include "core/builder/node_factory.h"
#include "runtime/plan/node_evaluator.h"

namespace onnxfold {

/// Adds the nodes that stand for one node. It keeps the planner's rules for its graph: static shapes and no other
/// facts, nothing empty, constants folded.
class Expander : public NodeFactory {
 public:
  Expander(const Node& node, Graph& graph, const NodeEvaluator& evaluator);

  const Value& constant(Tensor value) override { return graph_.addInitializer("", std::move(value)); }

 protected:
  /// The results of the node that was added last.
  Operands settle();

  template <class... Params>
  const Value* make(Op op, const Operands& inputs, const Params&... params) {
    add(op, inputs, params...);
    return settle()[0];
  }

  const Node& node_;

 private:
  Node& store(std::unique_ptr<Node> node) override;

  Graph& graph_;
  const NodeEvaluator& evaluator_;
  Node* last_ = nullptr;
};

/// As `expand`, for QuantizeLinear and for operators on 8-bit data. It may throw.
Operands expandQuantized(const Node& node, Graph& graph, const NodeEvaluator& evaluator);

}  // namespace onnxfold
