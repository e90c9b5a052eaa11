#include "passes/simplify/control/splice.h"

#include "core/ops/op_info.h"

namespace onnxfold {
namespace {

const Value* translate(const Value* value, const ValueMap& map) {
  const auto found = map.find(value);
  return found == map.end() ? value : found->second;
}

bool isRandom(const Node& node) {
  for (const Graph* subgraph : node.subgraphs()) {
    for (const Node* inner : subgraph->nodes()) {
      if (isRandom(*inner)) return true;
    }
  }
  return hasTrait(node, kRandom);
}

}  // namespace

std::unique_ptr<Graph> sortedCopy(const Graph& graph) {
  ValueMap map;
  std::unique_ptr<Graph> copy = cloneGraph(graph, map);
  copy->sort();
  return copy;
}

void Splicer::copy(const Node& node, ValueMap& map) {
  if (node.is(Op::Constant) && node.output().constant() != nullptr) {
    if (!map.contains(&node.output())) map[&node.output()] = &patch_.constant(*node.output().constant());
  } else if (expandsCalls_ && patch_.model().findFunction(node) != nullptr && !node.hasSubgraphs()) {
    Operands inputs = node.inputs();
    for (const Value*& input : inputs) input = translate(input, map);
    const Operands outputs = expand(node, inputs);
    for (size_t i = 0; i < node.outputCount(); ++i) map[&node.output(i)] = outputs[i];
  } else {
    const Node& added = patch_.adopt(cloneNode(node, map));
    copiedRandom_ = copiedRandom_ || isRandom(added);
  }
}

Operands Splicer::splice(const Graph& graph, const Operands& inputs, ValueMap& map) {
  for (size_t i = 0; i < inputs.size(); ++i) map[graph.inputs()[i]] = inputs[i];
  for (const Value* constant : graph.initializers()) {
    if (!map.contains(constant)) map[constant] = &patch_.constant(*constant->initializer());
  }
  for (const Node* node : graph.nodes()) copy(*node, map);
  Operands outputs;
  for (const Value* output : graph.outputs()) outputs.push_back(translate(output, map));
  return outputs;
}

Operands Splicer::expand(const Node& call, const Operands& inputs) {
  const Function& function = *patch_.model().findFunction(call);
  for (const OpsetImport& entry : function.opsets) {
    // For its own operators, ONNX demands that they mean the same in both opsets.
    const int imported = patch_.model().opset(entry.domain);
    if (imported != 0 && imported != entry.version && !isStandardDomain(entry.domain)) {
      unsupported("the function and the model import different versions of ", quote(entry.domain));
    }
  }
  Operands passed = inputs;
  std::erase(passed, nullptr);
  ValueMap map;
  return splice(*instantiate(function, call), passed, map);
}

Outcome Splicer::replace(const Node& root, const Operands& outputs) {
  // A copy has a name of its own, and so draws other numbers than those that verification expects.
  if (copiedRandom_) return miss(root, "its body is random");
  for (size_t i = 0; i < root.outputCount(); ++i) patch_.rewire(root.output(i), *outputs[i]);
  return patch_.done();
}

const Value& throughIdentities(const Value& value) {
  const Value* source = &value;
  while (const Node* identity = source->producerIf(Op::Identity)) source = &identity->input(0);
  return *source;
}

std::optional<int64_t> knownScalar(const Value& value) {
  const std::optional<Ints> elements = value.facts().ints();
  return elements && elements->size() == 1 ? std::optional(elements->front()) : std::nullopt;
}

}  // namespace onnxfold
