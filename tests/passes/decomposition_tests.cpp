// Each operator's own cases, with that operator denied, and in other opsets.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "io/onnx/onnx_library.h"
#include "tests/passes/lowering.h"
#include "tests/runtime/operator_case.h"

namespace onnxfold::test {
namespace {

struct Trial {
  std::string title;
  Model model;
  Feed feed;
};

/// The data become inputs, so that nothing is folded away.
Trial trialOf(const OperatorCase& test) {
  Trial trial{test.title, test.parse(test.given, test.nodes)};
  Graph& graph = *trial.model.graph;
  for (Value* constant : graph.initializers()) {
    const auto isData = [](const Use& use) {
      return use.index == 0 && !use.node->is(Op::ConstantOfShape) && !use.node->is(Op::Range);
    };
    if (std::ranges::none_of(constant->uses(), isData)) continue;
    trial.feed[constant->name()] = *constant->constant();
    Graph::replaceUses(*constant, graph.addInput(constant->name(), Facts::tensor(constant->type(), constant->shape())));
    graph.removeInitializer(*constant);
  }
  const Model expected = test.parse(test.expected, "");
  for (Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->outputCount(); ++i) {
      for (const Value* value : expected.graph->initializers()) {
        if (value->name() != node->output(i).name()) continue;
        node->output(i).declaration =
            std::make_shared<Declaration>(Declaration{Facts::tensor(value->type(), value->shape()), {}});
        graph.addOutput(node->output(i));
      }
    }
  }
  return trial;
}

const std::vector<Trial>& allTrials() {
  static const std::vector<Trial> trials = [] {
    std::vector<Trial> all;
    for (const OperatorCase& test : readOperatorCases()) {
      if (!test.error.empty()) continue;
      Trial trial = trialOf(test);
      if (std::ranges::any_of(trial.model.graph->nodes(), [](const Node* node) { return hasTrait(*node, kRandom); }))
        continue;
      try {
        inferFacts(trial.model, &onnxSchemas());
      } catch (const Error&) {
        // The kernels take a few nodes that the spec does not.
        continue;
      }
      all.push_back(std::move(trial));
    }
    return all;
  }();
  return trials;
}

}  // namespace

TEST_CASE("an operator that is denied is decomposed rightly, or refused") {
  std::set<std::string> decomposed;
  for (const Trial& trial : allTrials()) {
    std::set<std::string> types;
    for (const Node* node : trial.model.graph->nodes())
      types.insert(cat(node->domain().empty() ? "ai.onnx" : node->domain(), "::", node->type()));
    for (const std::string& type : types) {
      INFO(trial.title << ", without " << type);
      if (lowerAndCompare(trial.model, {trial.feed}, {.deniedOps = {type}}, false).refusal.empty())
        decomposed.insert(type);
    }
  }
  UNSCOPED_INFO(join(Strings(decomposed.begin(), decomposed.end()), " "));
  CHECK(decomposed.size() >= 165);
}

TEST_CASE("each operator converts rightly to other opsets, or is refused") {
  for (const auto& [opset, least] :
       {std::pair(7, 83), {9, 94}, {10, 97}, {11, 101}, {13, 101}, {17, 105}, {23, 108}, {kNewestOpset, 114}}) {
    int converted = 0;
    for (const Trial& trial : allTrials()) {
      INFO(trial.title << ", at opset " << opset);
      converted += lowerAndCompare(trial.model, {trial.feed}, atOpset(opset), false).refusal.empty() ? 1 : 0;
    }
    INFO("opset " << opset);
    CHECK(converted >= least);
  }
}

}  // namespace onnxfold::test
