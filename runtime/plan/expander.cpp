#include "runtime/plan/expander.h"

#include "core/base/checked.h"
#include "runtime/backend/backend.h"

namespace onnxfold {

constexpr int kOpset = 23;

Expander::Expander(const Node& node, Graph& graph, const NodeEvaluator& evaluator)
    : NodeFactory(kOpset, nullptr), node_(node), graph_(graph), evaluator_(evaluator) {}

Node& Expander::store(std::unique_ptr<Node> node) {
  node->name = node_.name;
  return *(last_ = &graph_.add(std::move(node)));
}

Operands Expander::settle() {
  std::vector<Datum> inputs;
  for (const Value* input : last_->inputs()) {
    if (input == nullptr || input->constant() != nullptr)
      inputs.push_back(input != nullptr ? Datum(*input->constant()) : Datum());
  }
  Operands results;
  if (inputs.size() == last_->inputCount()) {
    for (const Datum& result : evaluator_.fold(*last_, inputs)) results.push_back(&constant(result.tensor));
    return results;
  }
  for (size_t i = 0; i < last_->outputCount(); ++i) {
    Value& output = last_->output(i);
    require(sizeOf(output) > 0, "a result is empty");
    output.facts() = Facts::tensor(output.type(), output.shape());
    output.setName(node_.name);
    results.push_back(&output);
  }
  return results;
}

}  // namespace onnxfold
