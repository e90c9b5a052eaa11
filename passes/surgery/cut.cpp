#include "passes/surgery/cut.h"

#include <algorithm>

#include "core/base/error.h"
#include "passes/surgery/values.h"

namespace onnxfold {

Facts interfaceFacts(const Value& value) {
  const Facts hint = value.declaration ? value.declaration->facts : Facts();
  const bool isKnown = value.type() != ElementType::Undefined;
  Facts facts = Facts::tensor(isKnown ? value.type() : hint.type, value.shape() ? value.shape() : hint.shape);
  facts.kind = isKnown ? value.facts().kind : hint.kind;
  if (facts.type == ElementType::Undefined || (facts.isTensor() && !facts.shape)) {
    unsupported("the model cannot be cut at ", quote(value.name()), ", whose type or rank is not known");
  }
  for (size_t axis = 0; facts.shape && axis < facts.shape->size(); ++axis) {
    Dim& size = (*facts.shape)[axis];
    if (!size.isConstant() && !size.symbolName()) size = Dim::fresh();
  }
  return facts;
}

void removeUnused(Graph& graph) {
  const std::vector<Node*> nodes = allNodes(graph);
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    Node& node = **at;
    bool isUsed = false;
    for (size_t i = 0; i < node.outputCount(); ++i) isUsed = isUsed || node.usesOutput(i);
    if (!isUsed) node.graph()->remove(node);
  }
  for (Graph* each : allGraphs(graph)) {
    for (Value* constant : each->initializers()) {
      if (!constant->isUsed() && !constant->isGraphInput()) each->removeInitializer(*constant);
    }
  }
}

void cut(Graph& graph, const Strings& inputNames, const Strings& outputNames) {
  const std::vector<Value*> values = valuesOf(graph);
  Operands outputs;
  for (const std::string& name : outputNames) {
    Value& value = findByName(values, name, "tensor");
    if (std::count(outputs.begin(), outputs.end(), &value) > 0) continue;
    if (!value.isGraphOutput() && !value.isGraphInput())
      value.declaration = std::make_shared<Declaration>(Declaration{interfaceFacts(value), {}});
    outputs.push_back(&value);
  }
  if (!outputs.empty()) graph.setOutputs(outputs);
  const std::set<std::string> wanted(inputNames.begin(), inputNames.end());
  std::set<std::string> done;
  for (const std::string& name : inputNames) {
    Value& value = findByName(values, name, "tensor");
    if (!value.isGraphInput() && done.insert(name).second)
      Graph::replaceUses(value, graph.addInput(name, interfaceFacts(value)));
  }
  removeUnused(graph);
  for (Value* input : std::vector(graph.inputs())) {
    if (!input->isUsed() && !wanted.contains(input->name())) graph.removeInput(*input);
  }
}

}  // namespace onnxfold
