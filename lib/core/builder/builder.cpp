#include "core/builder/builder.h"

#include "core/ir/versions.h"

namespace onnxfold {

Builder::Builder(int opset, const std::string& graphName) : NodeFactory(opset, nullptr) {
  model_.irVersion = irVersionFor(opset);
  model_.importOpset("", opset);
  model_.graph->name = graphName;
}

const Value& Builder::input(const std::string& name, ElementType type, Dims shape) {
  require(names_.reserve(name), "the name ", quote(name), " is taken");
  return model_.graph->addInput(name, Facts::tensor(type, std::move(shape)));
}

const Value& Builder::constant(Tensor value) {
  return model_.graph->addInitializer(nameFor("weight"), std::move(value));
}

void Builder::output(const std::string& name, const Value& value) {
  require(value.producer() != nullptr && !value.isGraphOutput(), "output ", quote(name),
          " needs a node's result of its own");
  names_.reserve(name);
  model_.graph->addOutput(value);
  Value& output = *model_.graph->outputs().back();
  output.setName(name);
  Facts declared = Facts::tensor(value.type(), value.shape());
  declared.kind = value.facts().kind;
  output.declaration = std::make_shared<Declaration>(Declaration{std::move(declared), {}});
}

Model Builder::finish() {
  model_.graph->sort();
  makeNamesUnique(*model_.graph);
  return std::move(model_);
}

Node& Builder::store(std::unique_ptr<Node> node) {
  model_.importOpset(node->domain(), node->opset());
  node->name = nameFor(node->type());
  for (size_t i = 0; i < node->outputCount(); ++i) node->output(i).setName(names_.unique(node->name + "_out"));
  return model_.graph->add(std::move(node));
}

std::string Builder::nameFor(std::string_view what) {
  return names_.unique(cat(scope_, scope_.empty() ? "" : "/", what));
}

}  // namespace onnxfold
