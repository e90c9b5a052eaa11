#include "passes/surgery/surgery.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/infer/infer.h"
#include "core/ir/names.h"
#include "passes/surgery/last_token.h"

namespace onnxfold {
namespace {

using Substitutions = std::map<std::string, Dim, std::less<>>;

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

/// Notes in `pinned` the sizes that names get. A name that gets two is no promise of equality, and lands in
/// `ambiguous`.
void pinInput(Value& input, const Shape& sizes, Substitutions& pinned, std::set<std::string>& ambiguous) {
  const Facts& facts = input.declaration->facts;
  Dims shape = facts.shape.value_or(Dims());
  while (!facts.shape && shape.size() < sizes.size()) shape.push_back(Dim::fresh());
  bool fits = facts.isTensor() && shape.size() == sizes.size();
  for (size_t axis = 0; fits && axis < sizes.size(); ++axis) {
    if (sizes[axis] < 0) continue;
    const int64_t stored = input.initializer() != nullptr ? input.initializer()->dim(axis) : sizes[axis];
    fits = shape[axis].constant().value_or(stored) == sizes[axis];
    if (const auto name = shape[axis].symbolName()) {
      if (pinned.emplace(*name, sizes[axis]).first->second != sizes[axis]) ambiguous.emplace(*name);
    }
    shape[axis] = sizes[axis];
  }
  require(fits, "the shape ", sizes, " does not fit the input ", quote(input.name()), ", which is ", describe(facts));
  declareShape(input, std::move(shape));
}

Dim parseDimension(const std::string& name, const std::string& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (end != text.data() + text.size()) return Dim::symbol(text);
  require(error == std::errc() && size >= 0, "the dimension ", quote(name), " cannot be ", quote(text));
  return size;
}

Strings dimensionNames(const Graph& graph) {
  Strings names;
  for (const std::vector<Value*>* side : {&graph.inputs(), &graph.outputs()}) {
    for (const Value* value : *side) {
      if (!value->declaration) continue;
      for (const Dim& size : value->declaration->facts.shape.value_or(Dims())) {
        if (size.symbolName()) names.emplace_back(*size.symbolName());
      }
    }
  }
  return names;
}

void substitute(Graph& root, const Substitutions& substitutions) {
  for (const Graph* graph : allGraphs(root)) {
    for (Value* value : valuesOf(*graph)) {
      if (!value->declaration || !value->declaration->facts.shape) continue;
      Dims shape = *value->declaration->facts.shape;
      for (Dim& size : shape) {
        const auto found = size.symbolName() ? substitutions.find(*size.symbolName()) : substitutions.end();
        if (found != substitutions.end()) size = found->second;
      }
      declareShape(*value, std::move(shape));
    }
  }
}

void changeDimensions(Graph& graph, const SurgeryOptions& options) {
  const Strings known = dimensionNames(graph);
  Substitutions substitutions;
  for (const auto& [name, text] : options.dimensions) {
    if (std::count(known.begin(), known.end(), name) == 0)
      badInput("the model has no dimension ", quote(name), didYouMean(name, known));
    substitutions[name] = parseDimension(name, text);
  }
  Substitutions pinned;
  std::set<std::string> ambiguous;
  std::map<std::string_view, Value*> inputs;
  for (Value* input : graph.inputs()) inputs.emplace(input->name(), input);
  for (const auto& [name, sizes] : options.inputShapes) {
    // The search that fails suggests a name.
    Value& input = inputs.contains(name) ? *inputs[name] : findByName(graph.inputs(), name, "input");
    pinInput(input, sizes, pinned, ambiguous);
  }
  for (const auto& [name, size] : pinned) {
    if (ambiguous.contains(name)) continue;
    Dim& wanted = substitutions.emplace(name, size).first->second;
    require(!wanted.isConstant() || wanted == size, "the dimension ", quote(name), " is pinned to both ",
            wanted.value(), " and ", size.value());
    wanted = size;
  }
  substitute(graph, substitutions);
}

/// Sizes that have become numbers show in the outputs too.
void pinOutputs(Graph& graph) {
  for (Value* output : graph.outputs()) {
    if (!output->declaration || !output->shape()) continue;
    Dims shape = output->declaration->facts.shape.value_or(*output->shape());
    if (shape.size() != output->shape()->size()) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((*output->shape())[axis].isConstant()) shape[axis] = (*output->shape())[axis];
    }
    declareShape(*output, std::move(shape));
  }
}

/// A name in an inner value's declaration may stand for what is a number now, and tract holds the two to conflict.
void updateHints(Graph& root) {
  std::set<std::string_view> dynamic;
  for (const Value* input : root.inputs()) {
    for (int64_t axis = 0; axis < input->rank().value_or(0); ++axis) {
      if (const auto name = (*input->shape())[axis].symbolName()) dynamic.insert(*name);
    }
  }
  for (const Graph* graph : allGraphs(root)) {
    for (Value* value : valuesOf(*graph)) {
      const bool isInterface = graph == &root && (value->isGraphInput() || value->isGraphOutput());
      if (isInterface || !value->declaration || !value->declaration->facts.shape) continue;
      Dims shape = *value->declaration->facts.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const auto name = shape[axis].symbolName();
        if (shape[axis].isConstant() || (name && dynamic.contains(*name))) continue;
        const Dim known = value->rank() == std::ssize(shape) ? (*value->shape())[axis] : Dim::fresh();
        if (name || known.isConstant()) shape[axis] = known.isConstant() ? known : Dim::fresh();
      }
      declareShape(*value, std::move(shape));
    }
  }
}

/// What an inner value is declared as once it is an input or an output.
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

/// The graph must be sorted.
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

void cut(Graph& graph, const SurgeryOptions& options) {
  const std::vector<Value*> values = valuesOf(graph);
  Operands outputs;
  for (const std::string& name : options.outputs) {
    Value& value = findByName(values, name, "tensor");
    if (std::count(outputs.begin(), outputs.end(), &value) > 0) continue;
    if (!value.isGraphOutput() && !value.isGraphInput())
      value.declaration = std::make_shared<Declaration>(Declaration{interfaceFacts(value), {}});
    outputs.push_back(&value);
  }
  if (!outputs.empty()) graph.setOutputs(outputs);
  const std::set<std::string> wanted(options.inputs.begin(), options.inputs.end());
  std::set<std::string> done;
  for (const std::string& name : options.inputs) {
    Value& value = findByName(values, name, "tensor");
    if (!value.isGraphInput() && done.insert(name).second)
      Graph::replaceUses(value, graph.addInput(name, interfaceFacts(value)));
  }
  removeUnused(graph);
  for (Value* input : std::vector(graph.inputs())) {
    if (!input->isUsed() && !wanted.contains(input->name())) graph.removeInput(*input);
  }
}

}  // namespace

void applySurgery(Model& model, const SurgeryOptions& options, const Schemas* schemas) {
  Graph& graph = *model.graph;
  graph.sort();
  for (Value* input : std::vector(graph.inputs())) {
    if (options.freezeInitializers && input->initializer() != nullptr) graph.freeze(*input, *input->initializer());
  }
  const bool changesDimensions = !options.inputShapes.empty() || !options.dimensions.empty();
  const bool cuts = !options.inputs.empty() || !options.outputs.empty();
  if (changesDimensions) changeDimensions(graph, options);
  if (changesDimensions || cuts || options.lastToken) inferFacts(model, schemas);
  if (changesDimensions) {
    pinOutputs(graph);
    updateHints(graph);
  }
  if (!cuts && !options.lastToken) return;
  if (cuts) cut(graph, options);
  if (options.lastToken) keepLastToken(model);
  graph.sort();
  makeNamesUnique(graph);
}

}  // namespace onnxfold
