#pragma once

#include "core/builder/node_factory.h"
#include "core/ir/model.h"

namespace onnxfold {

/// Adds nodes to a graph of a model. Their names may collide until `makeNamesUnique`.
class GraphEditor final : public NodeFactory {
 public:
  GraphEditor(Model& model, Graph& graph, std::string prefix)
      : NodeFactory(model.opset(), nullptr), model_(model), graph_(graph), prefix_(std::move(prefix)) {}

  const Value& constant(Tensor value) override {
    return model_.graph->addInitializer(prefix_ + "_constant", std::move(value));
  }

 protected:
  Node& store(std::unique_ptr<Node> node) override {
    for (size_t i = 0; i < node->outputCount(); ++i) node->output(i).setName(cat(prefix_, '_', node->type()));
    return graph_.add(std::move(node));
  }

 private:
  Model& model_;
  Graph& graph_;
  std::string prefix_;
};

}  // namespace onnxfold
