#include "passes/surgery/prune.h"

namespace onnxfold {

void removeUnused(Graph& graph, const std::function<bool(const Node&)>& mayGo) {
  const std::vector<Node*> nodes = allNodes(graph);
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    Node& node = **at;
    bool isUsed = false;
    for (size_t i = 0; i < node.outputCount(); ++i) isUsed = isUsed || node.usesOutput(i);
    if (!isUsed && mayGo(node)) node.graph()->remove(node);
  }
  for (Graph* each : allGraphs(graph)) {
    for (Value* constant : each->initializers()) {
      if (!constant->isUsed() && !constant->isGraphInput()) each->removeInitializer(*constant);
    }
  }
}

}  // namespace onnxfold
