#include "tool/driver/run/model_contents.h"

#include <algorithm>

namespace onnxfold {
namespace {

std::vector<Graph*> everyGraph(const Model& model) {
  std::vector<Graph*> graphs = allGraphs(*model.graph);
  for (const Function& function : model.functions) {
    for (Graph* graph : allGraphs(*function.body)) graphs.push_back(graph);
  }
  return graphs;
}

}  // namespace

std::vector<const Node*> everyNode(const Model& model) {
  std::vector<const Node*> nodes;
  for (const Graph* graph : everyGraph(model)) {
    for (const Node* node : graph->nodes()) nodes.push_back(node);
  }
  return nodes;
}

std::vector<Weight> everyWeight(const Model& model) {
  std::vector<Weight> weights;
  for (const Graph* graph : everyGraph(model)) {
    for (const Value* value : graph->initializers()) weights.push_back({value, *value->initializer()});
    for (const Node* node : graph->nodes()) {
      if (!node->is(Op::Constant) || node->outputCount() == 0 || !node->output().constant()) continue;
      weights.push_back({&node->output(), *node->output().constant()});
    }
  }
  return weights;
}

bool computesInHalf(const Model& model) {
  return std::ranges::any_of(everyNode(model), [](const Node* node) {
    return node->outputCount() > 0 && node->output().type() == ElementType::Float16;
  });
}

std::string domainLabel(std::string_view domain) { return std::string(isStandardDomain(domain) ? "ai.onnx" : domain); }

}  // namespace onnxfold
