#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/infer/infer.h"
#include "core/ir/names.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/transform.h"
#include "passes/surgery/half_choice.h"
#include "passes/surgery/prune.h"
#include "passes/surgery/surgery.h"

namespace onnxfold {
namespace {

constexpr ElementType kHalf = ElementType::Float16;

/// Converts node by node. Each result is cast back at once; a later node that is converted too skips that Cast.
class HalfConverter {
 public:
  HalfConverter(Model& model, const Schemas* schemas, const std::set<std::string>& keep)
      : model_(model), schemas_(schemas), keep_(keep) {}

  void run() {
    for (Node* node : nodesForHalf(model_, keep_)) {
      for (const size_t index : floatInputs(*node)) node->setInput(index, &halfOf(node->input(index)));
      castResultsBack(*node);
    }
    model_.graph->sort();
    removeUnused(*model_.graph, [&](const Node& node) { return casts_.contains(&node) || node.is(Op::Constant); });
  }

 private:
  bool isKept(const Value& value) const {
    return keep_.contains(value.name()) || (value.producer() != nullptr && keep_.contains(value.producer()->name));
  }

  Value& addCast(const Value& value, ElementType type) {
    NodeDraft draft{Op::Cast, model_.opset(), {&value}};
    CastParams{type}.write(draft);
    Node& cast = value.graph()->add(Node::create(Op::Cast, draft.opset, draft.inputs, std::move(draft.attributes)));
    cast.position = value.producer() != nullptr ? value.producer()->position : 0;
    cast.output().facts() = Facts::tensor(type, value.shape());
    casts_.insert(&cast);
    return cast.output();
  }

  const Value& halfOf(const Value& value) {
    Value*& half = halves_[&value];
    if (half != nullptr) return *half;
    half = value.constant() != nullptr && !isKept(value)
               ? &model_.graph->addInitializer("", converted(*value.constant(), kHalf))
               : &addCast(value, kHalf);
    half->setName(value.name() + "_float16");
    return *half;
  }

  void castResultsBack(Node& node) {
    const std::vector<Facts> facts = inferNode(node, schemas_);
    for (size_t i = 0; i < node.outputCount(); ++i) {
      Value& half = node.output(i);
      if (facts[i].type != kHalf || half.type() != ElementType::Float) continue;
      Value& wide = addCast(half, ElementType::Float);
      Graph::replaceUses(half, wide);
      wide.producer()->setInput(0, &half);
      wide.setName(half.name());
      wide.declaration = std::exchange(half.declaration, nullptr);
      if (!half.name().empty()) half.setName(half.name() + "_float16");
      half.facts() = facts[i];
      halves_[&wide] = &half;
    }
  }

  Model& model_;
  const Schemas* schemas_;
  const std::set<std::string>& keep_;
  std::unordered_map<const Value*, Value*> halves_;
  std::unordered_set<const Node*> casts_;
};

}  // namespace

void convertToFloat16(Model& model, const Schemas* schemas, const std::set<std::string>& keep) {
  inferFacts(model, schemas);
  HalfConverter(model, schemas, keep).run();
  inferFacts(model, schemas);
  makeNamesUnique(*model.graph);
}

}  // namespace onnxfold
