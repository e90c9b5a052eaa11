#include "passes/surgery/float32.h"

#include <algorithm>

#include "core/infer/infer.h"
#include "core/tensor/transform.h"
#include "passes/surgery/values.h"

namespace onnxfold {
namespace {

constexpr ElementType kHalf = ElementType::Float16, kFloat = ElementType::Float;

bool touchesHalves(const Node& node) {
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (node.output(i).type() == kHalf) return true;
  }
  return std::ranges::any_of(node.allInputs(), [](const Value* input) { return input->type() == kHalf; });
}

[[noreturn]] void refuse(const Node& node) { unsupported(node.describe(), " cannot be changed from float16 to float"); }

void widenAttributes(Node& node) {
  constexpr std::string_view kTypeAttributes[] = {"to",        "dtype",      "output_dtype",     "output_datatype",
                                                  "precision", "stash_type", "softmax_precision"};
  for (Attribute& attribute : node.attributes().all()) {
    auto* number = std::get_if<int64_t>(&attribute.content);
    if (number != nullptr && *number == static_cast<int64_t>(kHalf) && !node.is(Op::Unknown) &&
        std::ranges::count(kTypeAttributes, attribute.name) > 0)
      *number = static_cast<int64_t>(kFloat);
    auto* tensor = std::get_if<Tensor>(&attribute.content);
    if (tensor == nullptr || tensor->type() != kHalf) continue;
    *tensor = converted(*tensor, kFloat);
    if (node.is(Op::Constant)) node.output().facts() = Facts::of(*tensor);
  }
}

void widen(Graph& graph) {
  for (Value* value : valuesOf(graph)) {
    if (value->declaration && value->declaration->facts.type == kHalf) {
      Declaration wider = *value->declaration;
      wider.facts.type = kFloat;
      value->declaration = std::make_shared<Declaration>(std::move(wider));
    }
    if (value->isGraphInput() && value->type() == kHalf) value->facts().type = kFloat;
    if (value->initializer() == nullptr || value->initializer()->type() != kHalf) continue;
    graph.setDefault(*value, converted(*value->initializer(), kFloat));
    if (!value->isGraphInput()) value->facts() = Facts::of(*value->initializer());
    value->opaque.clear();
  }
  for (Node* node : graph.nodes()) widenAttributes(*node);
}

}  // namespace

void widenFloat16(Model& model, const Schemas* schemas) {
  for (const Node* node : allNodes(*model.graph)) {
    const bool isCustom = node->is(Op::Unknown) && model.findFunction(*node) == nullptr;
    if ((isCustom || node->is(Op::BitCast)) && touchesHalves(*node)) refuse(*node);
  }
  for (Graph* graph : allGraphs(*model.graph)) widen(*graph);
  for (Function& function : model.functions) {
    for (Graph* graph : allGraphs(*function.body)) widen(*graph);
  }
  inferFacts(model, schemas);
  for (const Node* node : allNodes(*model.graph)) {
    if (touchesHalves(*node)) refuse(*node);
  }
}

}  // namespace onnxfold
