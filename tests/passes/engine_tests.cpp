#include <catch2/catch_test_macros.hpp>

#include "io/onnx/model_file.h"
#include "passes/rewrite.h"
#include "tests/passes/text_case.h"

namespace onnxfold::test {

TEST_CASE("folded constants are limited in their sum") {
  std::string nodes = "ramp = Range(zero, count, one)  c0 = Sin(ramp)";
  for (int i = 0; i < 60; ++i)
    nodes += cat("  c", i + 1, " = Add(c", i, ", one)  y", i + 1, " = Max(y", i, ", c", i + 1, ")");
  const TextCase test{.before = cat("g (float[1000] y0) => (float[1000] y60) ",
                                    "<float zero = {0}, float one = {1}, float count = {1000}> {", nodes, "}")};
  RewriteOptions options = test.options();
  options.maxGrowthBytes = 4096;
  Model model = test.original();
  rewrite(model, options);
  size_t bytes = 0;
  for (const Value* initializer : model.graph->initializers()) bytes += initializer->constant()->byteSize();
  CHECK(bytes > 8 * options.maxGrowthBytes);
  CHECK(bytes <= 16 * options.maxGrowthBytes + 12);
}

TEST_CASE("inputs have their declared names again after rewriting") {
  const TextCase test{.before = "g (float[N] x, float[N] u) => (float[N] y) { s = Add(x, u)  y = Identity(s) }"};
  Model model = test.original();
  rewrite(model, test.options());
  CHECK(toString(*model.graph->inputs()[1]->shape()) == "[N]");
}

TEST_CASE("the subgraph of an unknown operator keeps the names of its inputs and outputs") {
  const TextCase test{.before = R"(<ir_version: 8, opset_import: ["" : 18, "other" : 1]>
    g (float[2] ids) => (float[2] scores) {
      scores = other.Search(ids) <step = s (float[2] ids) => (float[2] scores) { n = Neg(ids)  scores = Identity(n) }>
    })"};
  Model model = test.original();
  CHECK(rewrite(model, test.options()).rewriteCount == 1);
  const Model written = parseModel(printModel(model));
  const Graph& step = *written.graph->nodes()[0]->subgraphs()[0];
  CHECK(step.inputs()[0]->name() == "ids");
  CHECK(step.outputs()[0]->name() == "scores");
}

TEST_CASE("float16 is a stage whose rewrites are recorded, and can be denied") {
  const TextCase test{.before = "g (float[2] x) => (float[2] y) { a = Tanh(x)  y = Sigmoid(a) }"};
  RewriteOptions options = test.options();
  CHECK(isExact(options));
  options.enable = {"float16"};
  options.denied = {"float16:y"};
  CHECK_FALSE(isExact(options));
  Model model = test.original();
  const Journal journal = rewrite(model, options);
  REQUIRE(journal.rewrites.size() == 1);
  CHECK(journal.rewrites[0].key == "float16:a");
  CHECK(model.graph->outputs()[0]->producerIf(Op::Sigmoid) != nullptr);
  REQUIRE(journal.nearMisses.size() == 1);
  CHECK(journal.nearMisses[0].op == "Sigmoid");
}

TEST_CASE("a value from outside a loop is cast to float16 once") {
  TextCase test{.before = R"(g (float[2,3] x, float[3,3] w, int64 n) => (float[2,3] y) {
    y = Loop(n, , x) <body = b (int64 i, bool c, float[2,3] s) => (bool d, float[2,3] t) { d = Identity(c)  t = MatMul(s, w) }>
  })"};
  test.headers = {{"passes", {"float16"}}};
  Model model = test.original();
  rewrite(model, test.options());
  REQUIRE(model.graph->nodes().size() == 2);
  CHECK(model.graph->nodes()[0]->input(0).name() == "w");
}

TEST_CASE("branches share the float16 copy of a weight") {
  TextCase test{.before = R"(g (bool c, float[8,8] x, float[8,8] w) => (float[8,8] y) {
    y = If(c) <then_branch = t () => (float[8,8] a) { a = MatMul(x, w) }, else_branch = e () => (float[8,8] b) { b = Add(x, w) }>
  })"};
  test.headers = {{"weights", {"w"}}, {"passes", {"float16"}}};
  Model model = test.original();
  CHECK(rewrite(model, test.options()).rewriteCount == 2);
  REQUIRE(model.graph->initializers().size() == 1);
  CHECK(model.graph->initializers()[0]->type() == ElementType::Float16);
  CHECK(model.graph->initializers()[0]->uses().size() == 2);
}

}  // namespace onnxfold::test
