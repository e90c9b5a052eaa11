#include <nlohmann/json.hpp>

#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

/// The tail also reads an input, a weight and an early tensor of the head, which computes one output itself.
constexpr const char* kDetector = R"((float[2,3] x, float[2,3] z) => (float[?,2] y, float[2,3] early, float[2,3] late)
  <float[3] w = {1,2,3}> {
  m = Mul(x, w)  early = Sin(m)  "it's $b" = Relu(early)  same = Identity("it's $b")  found = NonZero(same)
  t = Transpose(found)  y = Cast<to = 1>(t)  top = ReduceSum(y)  p = Mul(top, m)  q = Add(p, z)  late = Mul(q, w) })";

std::string between(const std::string& text, const std::string& start, const std::string& end) {
  const size_t first = text.find(start);
  INFO(text);
  REQUIRE(first != std::string::npos);
  return text.substr(first + start.size(), text.find(end, first) - first - start.size());
}

/// Runs the command that ends the first remedy.
std::string pasteRemedy(const Workspace& space, const std::string& check) {
  const std::string command = "onnxfold " + between(space.expect(1, check).out, ": onnxfold ", "\n");
  space.expect(0, command);
  return command;
}

}  // namespace

TEST_CASE("what cannot be lowered is named, with a cut that works when pasted") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", kDetector);
  for (const std::string limit : {"--deny-ops NonZero", "--static-shapes"}) {
    const std::string optimize = "onnxfold optimize m.onnxtxt -o o.onnx " + limit;
    const Finished refused = space.expect(3, optimize);
    CHECK(refused.says("NonZero 'found': "));
    const std::string names = between(refused.err, "cut by --outputs ", " (");
    CHECK(names == "m,early,same");
    space.expect(0, cat(optimize, " --outputs ", names, " && onnxfold check o.onnx ", limit));
  }
  space.writeGraph("odd.onnxtxt", R"((float[2] x) => (int64[1,?] y) { "it's $b" = Relu(x)  y = NonZero("it's $b") })");
  const std::string odd = "onnxfold optimize odd.onnxtxt -o o.onnx --deny-ops NonZero --rename y=z ";
  space.expect(0, odd + between(space.expect(3, odd).err, "cut by ", " ("));
  CHECK_FALSE(space.expect(3, "onnxfold optimize odd.onnxtxt --dry-run --allow-ops Neg").says("--outputs"));
}

TEST_CASE("a split writes a head that fits, and a tail that gets all that it needs") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", kDetector);
  const std::string optimize = "onnxfold optimize m.onnxtxt -o o.onnx --static-shapes --opset 13 ";
  CHECK(space.expect(3, optimize + "--split-at t").says("cut by --split-at m,early,same"));
  CHECK(space.files() == std::vector<std::string>{"m.onnxtxt", "model.onnx"});
  const auto result = nlohmann::json::parse(space.expect(0, optimize + "--split-at same --keep top --json").out);
  CHECK(result["files"] == nlohmann::json{"o.onnx", "o.tail.onnx"});
  CHECK(result["verification"]["status"] == "passed");
  CHECK(result["hints"][0] == "the head gives 'same', 'early', 'm', and the tail takes 'z', 'm', 'same'");
  space.expect(0, "onnxfold check o.onnx --static-shapes --max-opset 13 && onnxfold check o.tail.onnx --min-opset 18");
  CHECK(space.expect(2, "onnxfold optimize o.tail.onnx -o o.onnx --split-at found").says("would replace o.tail.onnx"));
}

TEST_CASE("a split that cannot write its tail leaves no head") {
  const Workspace space;
  space.expect(2, "mkdir o.tail.onnx && onnxfold optimize model.onnx -o o.onnx --split-at pooled");
  CHECK(space.files() == std::vector<std::string>{"model.onnx", "o.tail.onnx"});
}

TEST_CASE("the remedies of check work when pasted") {
  const Workspace space;
  space.write("my npu.toml", "[accepts]\ndeny_ops = ['Gemm', 'Pad']\nmax_opset = 11\nstatic_shapes = true");
  space.expect(0, "cp model.onnx 'my model.onnx'");
  for (const std::string gates :
       {"--deny-ops Dropout,Gemm,OfAnotherModel --optimized", "--max-opset 13", "--min-opset 21", "--static-shapes",
        "--max-nodes 6", "--optimized", "--target 'my npu.toml'"}) {
    INFO(pasteRemedy(space, "onnxfold check 'my model.onnx' " + gates));
    space.expect(0, "onnxfold check 'my model.opt.onnx' " + gates);
  }
  CHECK(contains(pasteRemedy(space, "onnxfold check model.onnx --static-shapes --test-shape 4,3,32,32"),
                 "image:4,3,32,32"));
  const Finished hopeless = space.expect(1, "onnxfold check model.onnx --max-nodes 1");
  CHECK(hopeless.says("optimizing leaves 5 nodes"));
  CHECK_FALSE(hopeless.says("onnxfold optimize"));

  space.writeGraph("m.onnxtxt", kDetector);
  CHECK(contains(pasteRemedy(space, "onnxfold check m.onnxtxt --deny-ops NonZero"), "--split-at"));
  space.writeGraph("a.onnxtxt", "(float[2] x) => (float[2] y) { y = Abs(x) }");
  space.writeGraph("b.onnxtxt", "(float[2] x) => (float[2] y) { y = Neg(x) }");
  CHECK(pasteRemedy(space, "onnxfold check b.onnxtxt --baseline a.onnxtxt") == "onnxfold diff a.onnxtxt b.onnxtxt");
}

TEST_CASE("check finds high ranks, and inner sizes that depend on data") {
  const Workspace space;
  space.expect(0, "onnxfold check model.onnx --max-rank 4");
  CHECK(space.expect(1, "onnxfold check model.onnx --max-rank 3 --skip shapes,run").says("rank 4 is above 3"));
  for (const char* node : {"NonZero(x)", "Tile(x, n)"}) {
    space.writeGraph("m.onnxtxt",
                     cat("(int64[4] x, int64[1] n) => (int64 y) { a = ", node, " y = ReduceSum<keepdims = 0>(a) }"));
    CHECK(space.expect(1, "onnxfold check m.onnxtxt --static-shapes")
              .says("'a': the size of its result depends on the data"));
    CHECK(space.expect(3, "onnxfold optimize m.onnxtxt --dry-run --static-shapes").says("depends on the data"));
  }
  // Old exporters count so.
  space.writeGraph("count.onnxtxt", R"((float[4] x) => (int64 y) {
    s = Shape(x)  o = ConstantOfShape<value = int64[1] {1}>(s)  a = NonZero(o)  y = ReduceSum<keepdims = 0>(a) })");
  space.expect(0, "onnxfold check count.onnxtxt --static-shapes");
}

}  // namespace onnxfold
