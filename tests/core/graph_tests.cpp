#include <catch2/catch_test_macros.hpp>

#include "core/builder/builder.h"
#include "core/ir/clone.h"

using namespace onnxfold;

namespace {

Value& addNode(Graph& graph, Op op, const Operands& inputs, const std::string& name, Attributes attributes = {}) {
  Value& output = graph.add(Node::create(op, 18, inputs, std::move(attributes))).output();
  output.setName(name);
  return output;
}

std::string orderOf(const Graph& graph) {
  std::string names;
  for (const Node* node : graph.nodes()) names += node->label();
  return names;
}

/// An If whose two branches read `captured`.
Value& addIf(Graph& graph, const Value& condition, const Value& captured, const std::string& innerName) {
  Attributes branches;
  for (const char* name : {"then_branch", "else_branch"}) {
    auto branch = std::make_shared<Graph>();
    branch->addOutput(addNode(*branch, Op::Neg, {&captured}, innerName));
    branches.set({name, branch});
  }
  return addNode(graph, Op::If, {&condition}, "i", std::move(branches));
}

}  // namespace

TEST_CASE("use lists follow every edit") {
  Graph graph;
  Value& x = graph.addInput("x", {});
  Value& a = addNode(graph, Op::Relu, {&x}, "a");
  Value& b = addNode(graph, Op::Add, {&a, &a}, "b");
  graph.addOutput(a);
  CHECK(a.uses().size() == 3);
  Graph::replaceUses(a, x);
  CHECK_FALSE(a.isUsed());
  CHECK(x.isGraphOutput());
  graph.remove(*a.producer());
  graph.remove(*b.producer());
  CHECK(x.uses().size() == 1);
}

TEST_CASE("sorting is stable, sees captures, and finds cycles") {
  Graph graph;
  Value& x = graph.addInput("x", {});
  Value& a = addNode(graph, Op::Relu, {&x}, "a");
  Value& branch = addIf(graph, x, a, "t");
  addNode(graph, Op::Relu, {&x}, "b");
  Value& c = addNode(graph, Op::Relu, {&x}, "c");
  CHECK(a.soleUser() == nullptr);
  CHECK(branch.producer()->captures() == Operands{&a});
  a.producer()->setInput(0, &c);
  graph.sort();
  CHECK(orderOf(graph) == "bcai");
  c.producer()->setInput(0, &branch);
  CHECK_THROWS_AS(graph.sort(), Error);
}

TEST_CASE("a clone of an unsorted graph shares weights and nothing else") {
  Graph graph;
  Value& x = graph.addInput("x", {});
  Value& weight = graph.addInitializer("w", Tensor::list({1, 2}));
  Value& branch = addIf(graph, x, x, "t");
  Value& late = addNode(graph, Op::Add, {&x, &weight}, "a");
  branch.producer()->subgraphs()[0]->nodes()[0]->setInput(0, &late);
  graph.addOutput(branch);
  ValueMap map;
  const auto copy = cloneGraph(graph, map);
  CHECK(late.uses().size() == 1);
  CHECK(map.at(&late)->uses().size() == 1);
  CHECK(map.at(&weight)->constant()->identity() == weight.constant()->identity());
  copy->sort();
  CHECK(orderOf(*copy) == "ai");
}

TEST_CASE("names are made unique only where one would hide another") {
  Graph graph;
  Value& x = graph.addInput("x", {});
  Value& inner = addNode(graph, Op::Relu, {&x}, "y");
  Value& siblings = addIf(graph, x, inner, "t");
  Value& hiding = addIf(graph, x, siblings, "x");
  graph.addOutput(addNode(graph, Op::Relu, {&hiding}, "y"));
  makeNamesUnique(graph);
  CHECK(graph.outputs()[0]->name() == "y");
  CHECK(inner.name() != "y");
  for (const Graph* branch : siblings.producer()->subgraphs()) CHECK(branch->outputs()[0]->name() == "t");
  for (const Graph* branch : hiding.producer()->subgraphs()) CHECK(branch->outputs()[0]->name() != "x");
}

TEST_CASE("an input with a default is no constant until it is frozen") {
  Graph graph;
  Value& gain = graph.addInput("gain", {});
  graph.setDefault(gain, Tensor::list({1}));
  CHECK(gain.constant() == nullptr);
  graph.freeze(gain, *gain.initializer());
  CHECK(gain.constant() != nullptr);
  CHECK(graph.inputs().empty());
}

TEST_CASE("the builder infers as it goes and refuses what cannot be") {
  Builder builder;
  const Value& x = builder.input("x", ElementType::Float, {Dim::symbol("N"), 3});
  const Value& sum = builder.add(Op::Add, {&x, &builder.constant(Tensor::filled(ElementType::Float, {2, 1, 1}, 1))});
  CHECK(describe(sum.facts()) == "float[2,N,3]");
  CHECK_THROWS_AS(builder.add(Op::Add, {&x, &builder.constant(Tensor::filled(ElementType::Float, {4}, 1))}), Error);
}
