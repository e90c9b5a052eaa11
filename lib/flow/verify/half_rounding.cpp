#include "flow/verify/half_rounding.h"

#include "core/infer/infer.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

/// The float16 results that other nodes may read.
std::vector<Value*> halfResults(const Model& model) {
  std::vector<Value*> values;
  for (Node* node : allNodes(*model.graph)) {
    for (size_t i = 0; i < node->outputCount() && !node->is(Op::Constant); ++i) {
      Value& value = node->output(i);
      if (value.type() == ElementType::Float16 && value.facts().isTensor() && value.isUsed()) values.push_back(&value);
    }
  }
  return values;
}

const Value& addCast(const Value& input, ElementType type, std::string name) {
  NodeDraft draft{Op::Cast, kNewestOpset, {&input}};
  CastParams{type}.write(draft);
  Node& cast = input.graph()->add(Node::create(draft.op, draft.opset, draft.inputs, std::move(draft.attributes)));
  cast.position = input.producer()->position;
  cast.output().setName(std::move(name));
  return cast.output();
}

}  // namespace

std::optional<Model> withRoundedHalves(const Model& first, const Model& second, const Schemas* schemas) {
  if (halfResults(second).empty() || !halfResults(first).empty()) return std::nullopt;
  Model copy = second.clone();
  for (const Value* value : halfResults(copy)) {
    const std::vector<Use> uses(value->uses().begin(), value->uses().end());
    const Value& wide = addCast(*value, ElementType::Float, "widened " + value->name());
    const Value& rounded = addCast(wide, ElementType::Float16, "rounded " + value->name());
    for (const Use& use : uses) {
      if (use.node != nullptr) use.node->setInput(use.index, &rounded);
    }
  }
  inferFacts(copy, schemas);
  return copy;
}

}  // namespace onnxfold
