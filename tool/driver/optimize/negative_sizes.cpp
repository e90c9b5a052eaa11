#include "tool/driver/optimize/negative_sizes.h"

#include <algorithm>
#include <utility>

#include "core/ir/names.h"
#include "io/onnx/onnx_library.h"

namespace onnxfold {
namespace {

bool isKnownButOpen(const Value& value) {
  const int64_t rank = value.declaration ? value.declaration->facts.rank().value_or(0) : 0;
  for (int64_t axis = 0; axis < rank && value.rank() == rank; ++axis) {
    if (value.declaration->facts.dim(axis)->hasFreshSymbol() && value.facts().dim(axis)->isConstant()) return true;
  }
  return false;
}

/// Whether the checker takes any number for the open sizes of an output, because it cannot infer them.
bool acceptsAnySize(const Model& model, size_t output) {
  Model copy = model.clone();
  Value& value = *copy.graph->outputs()[output];
  Facts facts = value.declaration->facts;
  for (Dim& size : *facts.shape) size = size.hasFreshSymbol() ? Dim(int64_t{1} << 40) : size;
  value.declaration = std::make_shared<Declaration>(Declaration{facts, {}});
  return checkWithOnnx(copy, true).empty();
}

/// The checker does not follow a computed target.
void reshapeToOwnShape(Value& output, int opset) {
  Graph& graph = *output.graph();
  Value& sizes = graph.add(Node::create(Op::Shape, opset, {&output})).output();
  Value& result = graph.add(Node::create(Op::Reshape, opset, {&output, &sizes})).output();
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (graph.outputs()[i] == &output) graph.setOutput(i, result);
  }
  result.setName(output.name());
  result.declaration = std::exchange(output.declaration, nullptr);
  sizes.setName(output.name() + "_shape");
  output.setName(output.name() + "_sized");
}

}  // namespace

NegativeSizes::NegativeSizes(const Model& original) {
  const auto isNegative = [](const Value* output) { return declaresNegativeSize(*output); };
  if (std::ranges::any_of(original.graph->outputs(), isNegative)) original_ = original.clone();
}

void NegativeSizes::reconcile(Model& rewritten) const {
  Graph& graph = *rewritten.graph;
  for (Node* node : allNodes(graph)) {
    for (size_t i = 0; i < node->outputCount(); ++i) {
      Value& value = node->output(i);
      const bool isInterface = value.isGraphOutput() && value.graph() == &graph;
      if (!isInterface && isKnownButOpen(value) && declaresNegativeSize(value)) value.declaration = nullptr;
    }
  }
  for (size_t i = 0; original_ && i < graph.outputs().size(); ++i) {
    Value& output = *graph.outputs()[i];
    if (output.producer() == nullptr || !isKnownButOpen(output) || !declaresNegativeSize(output)) continue;
    if (acceptsAnySize(rewritten, i) || !acceptsAnySize(*original_, i)) continue;
    reshapeToOwnShape(output, rewritten.opset());
    makeNamesUnique(graph);
  }
}

}  // namespace onnxfold
