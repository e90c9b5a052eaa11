#include "passes/surgery/split.h"

#include <algorithm>

#include "core/infer/infer.h"
#include "core/ir/clone.h"
#include "core/ir/names.h"
#include "core/ops/op_info.h"
#include "passes/engine/known_sizes.h"
#include "passes/surgery/cut.h"
#include "passes/surgery/values.h"

namespace onnxfold {
namespace {

/// Such as a static size, though it is read off a variable.
bool isKnownInteger(const Value& value) {
  return !isFloating(value.type()) && value.facts().staticShape() && value.facts().ints();
}

std::unordered_set<const Node*> nodesBefore(Operands pending) {
  std::unordered_set<const Node*> nodes;
  while (!pending.empty()) {
    const Node* node = pending.back()->producer();
    pending.pop_back();
    if (node != nullptr && nodes.insert(node).second) std::ranges::copy(node->allInputs(), std::back_inserter(pending));
  }
  return nodes;
}

/// The values of the head's nodes that the outputs need. The tail computes constants again, from its own weights.
Operands findBorder(Operands pending, const std::unordered_set<const Node*>& inHead,
                    const std::unordered_set<const Value*>& variables) {
  Operands border;
  for (std::unordered_set<const Value*> seen; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value->producer() == nullptr || !seen.insert(value).second) continue;
    if (inHead.contains(value->producer()) && (variables.contains(value) || isKnownInteger(*value))) {
      border.push_back(value);
    } else {
      std::ranges::copy(value->producer()->allInputs(), std::back_inserter(pending));
    }
  }
  std::ranges::sort(border, {}, &Value::id);
  return border;
}

void append(const Model& part, Model& joined, std::map<std::string, const Value*>& byName) {
  ValueMap map;
  for (const Value* input : part.graph->inputs()) map[input] = byName.at(input->name());
  for (const Value* constant : part.graph->initializers()) {
    if (!constant->isGraphInput())
      map[constant] = &joined.graph->addInitializer(constant->name(), *constant->initializer());
  }
  for (const Node* node : part.graph->nodes()) joined.graph->add(cloneNode(*node, map));
  for (const Value* output : part.graph->outputs()) byName[output->name()] = map.at(output);
  for (const OpsetImport& opset : part.opsets) joined.importOpset(opset.domain, opset.version);
  Model copy = part.clone();
  for (Function& function : copy.functions) {
    if (joined.functions.find(function.domain, function.name, function.overload) == nullptr)
      joined.functions.add(std::move(function));
  }
  joined.irVersion = std::max(joined.irVersion, part.irVersion);
}

}  // namespace

std::unordered_set<const Value*> findVariables(Model& model, const Schemas* schemas) {
  KnownSizes(model).infer(schemas);
  std::unordered_set<const Value*> variables(model.graph->inputs().begin(), model.graph->inputs().end());
  for (const Node* node : model.graph->nodes()) {
    const bool varies =
        hasTrait(*node, kRandom) || node->is(Op::Unknown) || node->hasSubgraphs() ||
        std::ranges::any_of(node->allInputs(), [&](const Value* input) { return variables.contains(input); });
    for (size_t i = 0; varies && i < node->outputCount(); ++i) {
      if (!isKnownInteger(node->output(i))) variables.insert(&node->output(i));
    }
  }
  return variables;
}

Parts splitModel(const Model& model, const Strings& names, const Schemas* schemas) {
  Parts parts{model.clone(), model.clone()};
  Graph &head = *parts.head.graph, &tail = *parts.tail.graph;
  const std::unordered_set<const Value*> variables = findVariables(parts.tail, schemas);
  const std::vector<Value*> values = valuesOf(tail);
  Operands ends;
  for (const std::string& name : names) {
    ends.push_back(&findByName(values, name, "tensor"));
    require(ends.back()->producer() != nullptr, "cannot split at ", quote(name), ", which no node computes");
  }
  const std::unordered_set<const Node*> inHead = nodesBefore(ends);

  Strings headOutputs = names;
  Operands tailOutputs;
  for (const Value* output : tail.outputs()) {
    inHead.contains(output->producer()) ? headOutputs.push_back(output->name()) : tailOutputs.push_back(output);
  }
  require(!tailOutputs.empty(), "nothing is left for a tail, since the head computes all outputs");
  const Operands border = findBorder(tailOutputs, inHead, variables);
  for (const Value* value : border) {
    if (variables.contains(value)) headOutputs.push_back(value->name());
  }
  inferFacts(parts.head, schemas);
  cut(head, {}, headOutputs);

  tail.setOutputs(tailOutputs);
  for (const Value* value : border) {
    const std::string& name = value->name();
    const Value& source = variables.contains(value)
                              ? tail.addInput(name, interfaceFacts(findByName(head.outputs(), name, "output")))
                              : tail.addInitializer(name, Tensor::ofInts(value->type(), *value->facts().staticShape(),
                                                                         *value->facts().ints()));
    Graph::replaceUses(const_cast<Value&>(*value), source);
  }
  removeUnused(tail);
  for (Value* input : std::vector(tail.inputs())) {
    if (!input->isUsed() && std::ranges::count(head.inputs(), input->name(), &Value::name) > 0)
      tail.removeInput(*input);
  }
  for (Graph* graph : {&head, &tail}) {
    graph->sort();
    makeNamesUnique(*graph);
  }
  return parts;
}

Model joinModels(const Model& head, const Model& tail, const Model& whole) {
  Model joined;
  joined.irVersion = whole.irVersion;
  std::map<std::string, const Value*> byName;
  for (const Value* input : whole.graph->inputs()) {
    Value& copy = joined.graph->addInput(input->name(), input->facts());
    copy.declaration = input->declaration;
    if (input->initializer() != nullptr) joined.graph->setDefault(copy, *input->initializer());
    byName[input->name()] = &copy;
  }
  append(head, joined, byName);
  append(tail, joined, byName);
  for (const Value* output : whole.graph->outputs()) joined.graph->addOutput(*byName.at(output->name()));
  joined.graph->sort();
  makeNamesUnique(*joined.graph);
  return joined;
}

}  // namespace onnxfold
