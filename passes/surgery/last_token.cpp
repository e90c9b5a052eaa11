#include "passes/surgery/last_token.h"

#include <algorithm>

#include "core/ops/tensor_params.h"
#include "passes/surgery/graph_editor.h"

namespace onnxfold {
namespace {

bool mayBeLogits(const Value* output) {
  const Facts& facts = output->rank() || !output->declaration ? output->facts() : output->declaration->facts;
  return isFloating(facts.type) && facts.rank() == 3 && output->producer() != nullptr;
}

size_t findLogits(const Graph& graph) {
  const std::vector<Value*>& outputs = graph.outputs();
  const auto found = std::ranges::find(outputs, "logits", &Value::name);
  require(found != outputs.end() && mayBeLogits(*found),
          "--last-token needs an output 'logits' of shape [batch, length, vocabulary]");
  return found - outputs.begin();
}

void cutOutput(Model& model, Graph& graph, size_t index) {
  Value& all = *graph.outputs()[index];
  std::shared_ptr<const Declaration> declaration = all.declaration;
  if (declaration && declaration->facts.rank() == 3) {
    Declaration shorter = *declaration;
    (*shorter.facts.shape)[1] = 1;
    declaration = std::make_shared<Declaration>(std::move(shorter));
  }
  // A merged decoder computes the logits in its branches, so the Slice can save work only there.
  if (const Node* branching = all.producerIf(Op::If);
      branching != nullptr && all.uses().size() == 1 && all.graph() == &graph) {
    for (Graph* branch : branching->subgraphs()) cutOutput(model, *branch, all.outputIndex());
    all.declaration = declaration;
    return;
  }
  GraphEditor editor(model, graph, all.name());
  auto& last = const_cast<Value&>(editor.add(Op::Slice, {&all}, SliceParams{{{1, -1, INT64_MAX}}}));
  last.setName(all.name());
  last.declaration = declaration;
  all.setName(all.name() + "_of_all_tokens");
  graph.setOutput(index, last);
}

}  // namespace

void keepLastToken(Model& model) { cutOutput(model, *model.graph, findLogits(*model.graph)); }

}  // namespace onnxfold
