#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "io/onnx/model_file.h"
#include "passes/rewrite.h"
#include "tests/passes/lowering.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;

Lowered lowered(int opset, const std::string& text, const Limits& limits, const std::string& shapes = "",
                const std::string& values = "") {
  TextCase test{.before = text, .headers = {{"opset", {cat(opset)}}}};
  if (!shapes.empty()) test.headers["shapes"] = {shapes};
  if (!values.empty()) test.headers["values"] = {values};
  const Model model = test.original();
  return lowerAndCompare(model, test.feeds(model), limits, true);
}

}  // namespace

TEST_CASE("a converted model has the IR version of its opset") {
  const std::string text = "g (float[N,1,4] x) => (float[N,4] y) { r = Relu(x)  y = Squeeze<axes = [1]>(r) }";
  CHECK(lowered(11, text, atOpset(21)).model.irVersion == 10);
  CHECK(lowered(12, text, atOpset(11)).model.irVersion == 6);
  CHECK(lowered(11, text, atOpset(11)).model.irVersion == 6);
  CHECK(lowered(11, text, atOpset(kNewestOpset)).model.irVersion == 14);
}

TEST_CASE("Softmax and its kin keep their axes across opset 13") {
  const std::string op = GENERATE("Softmax", "LogSoftmax", "Hardmax");
  const auto text = [&](const char* attributes) {
    return cat("g (float[N,3,W] x) => (float[N,3,W] y) { y = ", op, attributes, "(x) }");
  };
  CHECK(lowered(13, text(""), atOpset(9)).operators() == op);
  CHECK(lowered(13, text("<axis = 1>"), atOpset(12)).operators() == cat("Transpose ", op, " Transpose"));
  CHECK(lowered(11, text(""), atOpset(18), "x=2,3,4 | x=0,3,4 | x=2,3,0").refusal.empty());
}

TEST_CASE("conversion reaches into branches and functions") {
  const Lowered result = lowered(18, R"(<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
      g (bool c, float[2,3] x) => (float[?] y) {
        y = If(c) <then_branch = t () => (float[?] a) { a = local.F(x) }, else_branch = e () => (float[?] b) <int64[1] k = {0}> { b = ReduceMax<keepdims = 0>(x, k) }> }
      <domain: "local", opset_import: ["" : 18]> F (p) => (q) { k = Constant<value_ints = [1]>()  h = HardSwish(p)  q = ReduceSum<keepdims = 0>(h, k) })",
                                 atOpset(11), "", "c=0 | c=1");
  CHECK(result.operators() == "If HardSigmoid Mul ReduceSum ReduceMax");
  CHECK(result.model.functions.empty());
}

TEST_CASE("conversion needs no types or ranks behind a custom operator") {
  Model model = parseModel(
      R"(<ir_version: 8, opset_import: ["" : 18, "my" : 1]> g (float[2,3] x) => (float[?,?,?] y) <int64[1] last = {-1}> {
      c = my.Op(x)  r = Relu(c)  s = Softmax(r)  y = Unsqueeze(s, last) })");
  const Lowered result = lowerAndCompare(model, {}, atOpset(11), true);
  CHECK(result.operators() == "Op Relu Softmax Unsqueeze");
  CHECK(result.model.opset("my") == 1);
  CHECK_THAT(lowerAndCompare(model, {}, atOpset(9), true).refusal, ContainsSubstring("negative axis"));
  const auto after = [](int from, const char* node, int to) {
    const std::string header = cat(R"(<ir_version: 8, opset_import: ["" : )", from, R"(, "my" : 1]>)");
    return lowerAndCompare(parseModel(cat(header, "g (float[2,3] x, float[3] s) => (float[2,3] y) { c = my.Op(x)  y = ",
                                          node, " }")),
                           {}, atOpset(to), true)
        .refusal;
  };
  CHECK(after(11, "Softmax(c)", 14).empty());
  CHECK(after(10, "Clip<min = 0.0, max = 6.0>(c)", 11).empty());
  CHECK(after(20, "Gelu(c)", 17).empty());
  CHECK(after(17, "LayerNormalization(c, s)", 13).empty());
}

TEST_CASE("a kept node is converted, but not decomposed") {
  const TextCase test{
      .before =
          "g (float[2,1] x) => (float[2] y) <int64[1] k = {1}> { s = Squeeze(x, k)  h = HardSwish(s)  y = Neg(h) }"};
  for (const std::string kept : {"s", "h"}) {
    RewriteOptions options = test.options();
    options.target.accepts = atOpset(11);
    options.keep = {kept};
    Model model = test.original();
    const Journal journal = rewrite(model, options);
    CHECK(model.graph->outputs().size() == 1);
    CHECK(model.graph->nodes()[0]->opset() == 11);
    CHECK(model.graph->nodes()[0]->output().name() == "s");
    CHECK(model.graph->nodes()[1]->is(Op::HardSwish) == (kept == "h"));
  }
}

TEST_CASE("a stop leaves out no rewrite that the target needs") {
  const TextCase test{.before = "g (int32[2] x) => (int32[2] y) { i = Identity(x)  y = Relu(i) }"};
  RewriteOptions options = test.options();
  options.target.accepts = atOpset(11);
  options.stopAfter = 0;
  Model model = test.original();
  const Journal journal = rewrite(model, options);
  REQUIRE(journal.rewrites.size() == 1);
  CHECK(journal.rewrites[0].key == "convert-opset:y");
}

TEST_CASE("allowzero keeps its meaning below opset 14") {
  const std::string text =
      "g (float[A,B] x) => (float[B,A] y) <int64[2] back = {1, 0}> { s = Shape(x)  t = Gather(s, back)  y = "
      "Reshape<allowzero = 1>(x, t) }";
  CHECK(lowered(14, text, atOpset(13), "x=2,3 | x=0,3 | x=2,0").refusal.empty());
}

TEST_CASE("an old Resize rounds as before") {
  const auto text = [](const char* scales) {
    return cat("g (float[5,5] x) => (float[?,?] y) <float[2] s = {", scales, "}> { y = Resize(x, s) }");
  };
  CHECK(lowered(10, text("1, 2.5"), atOpset(18)).operators() == "Resize");
  CHECK(lowered(10, text("1, 0.6"), atOpset(18)).operators() == "Resize");
  CHECK(lowered(10, text("2.5, 0.6"), atOpset(18)).operators() == "Gather Gather");
}

TEST_CASE("ONNX Runtime's own LayerNormalization reaches the standard one, or its decomposition") {
  const std::string text = "g (float[2,4] x, float[4] s) => (float[2,4] y) { y = LayerNormalization<typo = 1>(x, s) }";
  const Lowered newer = lowered(12, text, atOpset(17));
  CHECK(newer.operators() == "LayerNormalization");
  CHECK(newer.model.graph->nodes()[0]->inputCount() == 2);
  CHECK_THAT(lowered(17, "g (float[2,4] x, float[4] s) => (float[2,4] y) { y = LayerNormalization(x, s) }", atOpset(13))
                 .operators(),
             ContainsSubstring("ReduceMean"));
}

TEST_CASE("a Dropout in training keeps its draws below opset 12") {
  CHECK(lowered(13,
                "g (float[64] x) => (float[64] y) <float ratio = {0.25}, bool trains = {1}> { y = Dropout<seed = 5>(x, "
                "ratio, trains) }",
                atOpset(11))
            .refusal.empty());
}

TEST_CASE("decompositions form a chain") {
  const std::string text = "g (float[2,4] x) => (float[2,4] y) { y = HardSwish(x) }";
  CHECK(lowered(14, text, {.deniedOps = {"HardSwish"}}).operators() == "HardSigmoid Mul");
  CHECK(lowered(14, text, {.ops = {"Add", "Mul", "Clip"}}).operators() == "Mul Add Clip Mul");
  CHECK(lowered(14, text, {.ops = {"Add", "Mul", "Less", "Where"}}).refusal.empty());
  CHECK(lowered(14, text, {.ops = {"Mul"}}).refusal ==
        "HardSwish is not allowed, and in its decomposition HardSigmoid is not allowed");
}

TEST_CASE("decompositions keep dynamic sizes dynamic") {
  const std::string shapes = "x=2,4,6,2 | x=1,4,2,8";
  for (const auto& [op, nodes] : {std::pair("DepthToSpace", "y = DepthToSpace<blocksize = 2>(x)"),
                                  {"Einsum", R"(y = Einsum<equation = "nchw,ncvw->nchv">(x, x))"},
                                  {"Split", "y, z = Split<axis = 2, num_outputs = 2>(x)"},
                                  {"Trilu", "y = Trilu(x)"},
                                  {"GridSample", "g = Slice(x, zero, two, three)  y = GridSample(x, g)"},
                                  {"GroupNormalization", "y = GroupNormalization<num_groups = 2>(x, w, w)"}}) {
    INFO(op);
    const std::string text =
        cat("g (float[N,4,H,W] x) => (float[?,?,?,?] y) <float[4] w = {1,2,3,4}, int64[1] zero = {0}, int64[1] two = "
            "{2}, int64[1] three = {3}> {",
            nodes, "}");
    CHECK(lowered(21, text, {.deniedOps = {op}}, shapes).refusal.empty());
  }
}

TEST_CASE("tensors of a high rank are computed with fewer axes") {
  const std::string nodes = GENERATE("t = Transpose<perm = [5, 3, 1, 4, 0, 2]>(r)", "t = Softmax<axis = 2>(r)",
                                     "t = Add(r, mask)", "t = MatMul(r, mask)", "t = Concat<axis = 3>(r, r)",
                                     "t = ReduceMean<keepdims = 0>(r, axes)", "t = Slice(r, axes, ends, axes)",
                                     "t = Gather<axis = 4>(r, first)", "a, t = Split<axis = 4, num_outputs = 2>(r)",
                                     "m = Mul(mask, mask)  e = Expand(m, high)  t = Sub(e, r)", "t = Pad(r, pads)");
  const Lowered result = lowered(18,
                                 cat(R"(g (float[4,6,4,1] x, float[2,2,2] given) => (float[?] y)
      <int64[6] high = {2, 2, 3, 2, 2, 2}, int64[6] sparse = {2, 1, 1, 1, 2, 2}, int64[2] axes = {1, 2}, int64[2] ends = {2, 3}, int64 first = {0},
       int64[1] flat = {-1}, int64[12] pads = {0, 1, 0, 0, 0, 1, 0, 0, 2, 0, 0, 0}> {
      r = Reshape(x, high)  mask = Reshape(given, sparse) )",
                                     nodes, " y = Reshape(t, flat) }"),
                                 {.maxRank = 4});
  INFO(nodes);
  CHECK(result.refusal.empty());
}

TEST_CASE("a wide tensor with dynamic sizes stays right, or is refused") {
  const std::string start =
      "g (float[2,2,9] x, float[M,1] m) => (float[?] y) <int64[5] high = {2, 2, 1, 3, 3}, int64[1] flat = {-1}> { r = "
      "Reshape(x, high) ";
  CHECK(lowered(18, start + "t = Add(r, m)  y = Reshape(t, flat) }", {.maxRank = 4}, "m=3,1 | m=1,1").refusal.empty());
  CHECK(lowered(18, start + "i = Cast<to = 6>(r)  t = ReduceMean(i)  c = Cast<to = 1>(t)  y = Reshape(c, flat) }",
                {.maxRank = 4}, "", "x=-9..9")
            .refusal.empty());
  const std::string twoSizes =
      "g (float[N,2,L,3] x) => (float[?,?,?,?] y) <int64[1] k = {2}, int64[5] n = {1,1,2,1,1}> { u = Unsqueeze(x, k)  "
      "e = Tile(u, n)  y = ReduceSum<keepdims = 0>(e, k) }";
  CHECK_THAT(lowered(18, twoSizes, {.maxRank = 4}).refusal, ContainsSubstring("rank 5"));
}

TEST_CASE("operands that are computed at run time reach the opsets that take them") {
  CHECK(lowered(13,
                "g (float[4,6] x, int64[1] end) => (float[4,?] y) <int64[1] start = {1}, int64[1] last = {-1}> { y = "
                "Slice(x, start, end, last) }",
                atOpset(10), "", "end=4")
            .operators() == "Slice");
  CHECK(lowered(
            18,
            R"(g (float[1,2,3,3] x, int64[2] sizes) => (float[1,2,?,?] y) { y = Resize<axes = [2, 3]>(x, , , sizes) })",
            atOpset(17), "", "sizes=5")
            .refusal.empty());
  CHECK(lowered(10, R"(g (float[2,3] x, float[2] s) => (float[?,?] y) { y = Resize<mode = "linear">(x, s) })",
                atOpset(13), "", "s=2")
            .operators() == "Resize");
}

TEST_CASE("an If whose branches differ in shape needs opset 11") {
  CHECK(
      lowered(13,
              R"(g (bool c, float[2] x) => (float[?] y) { y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                      else_branch = e () => (float[4] b) { b = Concat<axis = 0>(x, x) }> })",
              atOpset(10))
          .refusal == "opset 10 has no such If");
}

TEST_CASE("a sum of float16 is not counted in float16") {
  CHECK(lowered(18, "g (float16[256,256] x) => (float16[1,1] y) { y = ReduceSum(x) }", {.deniedOps = {"ReduceSum"}}, "",
                "x=0..0.01")
            .refusal.empty());
}

TEST_CASE("int64 becomes int32 only where the numbers are known to fit") {
  const Limits limits{.types = {"float", "int32", "uint8", "bool"}};
  const auto text = [](const char* type) {
    return cat("g (", type,
               "[3] ids, float[600] table) => (float[3] y) <int64 two = {2}> { i = Cast<to = 7>(ids)  j = Mul(i, two)  "
               "y = Gather(table, j) }");
  };
  CHECK(lowered(18, text("uint8"), limits, "", "ids=0..255").operators() == "Cast Mul Gather");
  CHECK_THAT(lowered(18, text("int32"), limits).refusal, ContainsSubstring("int64 is not allowed"));
}

}  // namespace onnxfold::test
