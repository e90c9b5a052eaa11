#include "tool/driver/optimize/flops.h"

#include <algorithm>
#include <unordered_set>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "io/onnx/onnx_library.h"

namespace onnxfold {
namespace {

bool isDynamic(const Value* input) { return input->facts().isTensor() && !input->facts().staticShape(); }

void addWork(const Graph& graph, std::unordered_set<const Node*>& folded, Work& work) {
  const auto isFixed = [&](const Value* input) {
    return input->constant() != nullptr || folded.contains(input->producer());
  };
  for (const Node* node : graph.nodes()) {
    if (node->outputCount() == 0) continue;
    if (node->is(Op::If)) {
      Work most = work;
      for (const Graph* branch : node->subgraphs()) {
        Work with = work;
        addWork(*branch, folded, with);
        if (with.flops >= most.flops) most = std::move(with);
      }
      work = std::move(most);
    } else if (!node->is(Op::Unknown) && std::ranges::all_of(node->allInputs(), isFixed)) {
      folded.insert(node);
    } else if (node->is(Op::Unknown) || node->hasSubgraphs() || !node->output().facts().staticShape()) {
      ++work.uncountedNodes;
      work.lacksProducts =
          work.lacksProducts || node->is(Op::Unknown) || node->hasSubgraphs() || hasTrait(*node, kDotProduct);
    } else if (!hasTrait(*node, kReshaping) && !hasTrait(*node, kMovesData) && !node->output().facts().elements) {
      const double flops = countFlops(*node);
      work.byOperator[std::string(node->type())] += flops;
      work.flops += flops;
    }
  }
}

}  // namespace

InputShapes shapesToCountAt(const Model& model, const InputShapes& given) {
  if (given.empty() && std::ranges::none_of(model.graph->inputs(), isDynamic)) return {};
  const InputOptions options{.shapes = given};
  return SampleGenerator(model, options).chooseShapes();
}

std::string describeShapes(const InputShapes& shapes) {
  Strings parts;
  for (const auto& [name, shape] : shapes) parts.push_back(cat(name, '=', shape));
  return join(parts, ", ");
}

Work countWork(const Model& model) {
  Work work;
  std::unordered_set<const Node*> folded;
  addWork(*model.graph, folded, work);
  return work;
}

Work countWorkAt(const Model& model, const InputShapes& shapes) {
  Model pinned = model.clone();
  for (Value* input : pinned.graph->inputs()) {
    if (!isDynamic(input) || !shapes.contains(input->name())) continue;
    input->facts() = Facts::tensor(input->type(), toDims(shapes.at(input->name())));
    input->declaration = std::make_shared<Declaration>(Declaration{input->facts(), {}});
  }
  inferFacts(pinned, &onnxSchemas());
  return countWork(pinned);
}

}  // namespace onnxfold
