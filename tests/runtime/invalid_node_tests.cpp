// Tuned kernels trust the shape rules, so no invalid node may get past a rule and then surprise a kernel.
#include <catch2/catch_test_macros.hpp>

#include "core/base/error.h"
#include "runtime/session/session.h"
#include "tests/runtime/distort.h"
#include "tests/runtime/operator_case.h"

namespace onnxfold {
namespace {

/// Distorts some constants of the model, and turns some into inputs. Gives their values.
Feed distortModel(Model& model, Random& random) {
  Graph& graph = *model.graph;
  const std::vector<Value*> constants = graph.initializers();
  Feed feed;
  if (constants.empty()) return feed;
  // Operands that must agree in their type get past that check only if they change it together.
  const ElementType shared =
      random.chance(0.3) ? constants[random.next() % constants.size()]->type() : ElementType::Undefined;
  const ElementType other = anyType(random);
  for (const Value* constant : constants) {
    const bool changes =
        shared == ElementType::Undefined && random.chance(1.5 / static_cast<double>(constants.size() + 1));
    Tensor tensor = changes ? distort(*constant->initializer(), random) : *constant->initializer();
    if (tensor.type() == shared) tensor = refilled(tensor, other, tensor.shape(), random);
    const std::string name = "new " + constant->name();
    const bool isFed = random.chance(constant == constants[0] ? 0.9 : 0.4);
    if (isFed) feed[name] = tensor;
    const Value& replacement = isFed ? graph.addInput(name, Facts::tensor(tensor.type(), toDims(tensor.shape())))
                                     : graph.addInitializer(name, tensor);
    for (const Use& use : std::vector<Use>(constant->uses().begin(), constant->uses().end()))
      use.node->setInput(use.index, &replacement);
  }
  return feed;
}

/// Every attribute that some case has, but for graphs.
std::vector<Attribute> attributesOf(const std::vector<OperatorCase>& cases) {
  std::vector<Attribute> all;
  for (const OperatorCase& test : cases) {
    const Model model = test.parse(test.given, test.nodes);
    for (const Node* node : model.graph->nodes()) {
      if (!node->hasSubgraphs())
        all.insert(all.end(), node->attributes().all().begin(), node->attributes().all().end());
    }
  }
  return all;
}

/// The error's text, or nothing. Only one node counts, so that a refusal by another hides nothing.
std::string runOneNode(Model& model, const Feed& feed, const Attribute& stray, Random& random) {
  const std::vector<Node*> nodes = model.graph->nodes();
  Node& node = *nodes[random.between(0, std::ssize(nodes) - 1)];
  if (random.chance(0.3) && !node.attributes().has(stray.name)) node.attributes().all().push_back(stray);
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (!node.output(i).name().empty()) model.graph->addOutput(node.output(i));
  }
  try {
    makeRunner(model, {.threads = 1, .maxLoopTrips = 100})->run(feed);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

TEST_CASE("the cpu backend answers distorted nodes with a result or a refusal, never an internal error") {
  Random random(1);
  int results = 0;
  const std::vector<OperatorCase> cases = readOperatorCases();
  const std::vector<Attribute> strays = attributesOf(cases);
  for (const OperatorCase& test : cases) {
    const Model original = test.parse(test.given, test.nodes);
    for (int round = 0; round < 300; ++round) {
      Model model = original.clone();
      const Feed feed = distortModel(model, random);
      const std::string error = runOneNode(model, feed, strays[random.next() % strays.size()], random);
      CAPTURE(test.title, round, error);
      CHECK(error.find("internal error") == std::string::npos);
      results += error.empty() ? 1 : 0;
    }
  }
  CHECK(results > 1000);
}

}  // namespace onnxfold
