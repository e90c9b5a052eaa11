#include "passes/surgery/values.h"

#include "core/base/error.h"

namespace onnxfold {

std::vector<Value*> valuesOf(const Graph& graph) {
  std::vector<Value*> values = graph.inputs();
  for (Value* initializer : graph.initializers()) {
    if (!initializer->isGraphInput()) values.push_back(initializer);
  }
  for (Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->outputCount(); ++i) values.push_back(&node->output(i));
  }
  return values;
}

Value& findByName(const std::vector<Value*>& values, const std::string& name, std::string_view what) {
  Strings names;
  for (Value* value : values) {
    if (value->name() == name && !name.empty()) return *value;
    names.push_back(value->name());
  }
  badInput("the model has no ", what, ' ', quote(name), didYouMean(name, names));
}

void declareShape(Value& value, Dims shape) {
  Facts facts = value.declaration->facts;
  if (facts.shape == shape) return;
  facts.shape = std::move(shape);
  // A declaration without a type is written from what inference knows.
  const std::string kept = facts.type != ElementType::Undefined ? value.declaration->opaque : "";
  value.declaration = std::make_shared<Declaration>(Declaration{facts, kept});
  if (value.isGraphInput() && value.graph()->owner() == nullptr) value.facts() = facts;
}

std::set<std::string> namesIn(const Model& model) {
  std::set<std::string> names;
  for (const Graph* graph : allGraphs(*model.graph)) {
    for (const Value* value : valuesOf(*graph)) names.insert(value->name());
    for (const Node* node : graph->nodes()) names.insert(node->name);
  }
  return names;
}

}  // namespace onnxfold
