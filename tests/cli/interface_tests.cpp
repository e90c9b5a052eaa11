#include "io/onnx/model_file.h"
#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

/// Verification gives both sides the same edit, so these tests write out what the edit should mean.
std::string editedLike(const Workspace& space, const std::string& graph, const std::string& flags,
                       const std::string& expected) {
  space.writeGraph("m.onnxtxt", graph);
  space.writeGraph("expected.onnxtxt", expected);
  space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt --require-verify " + flags);
  space.expect(0, "onnxfold check o.onnxtxt --baseline expected.onnxtxt --strict-interface");
  return space.read("o.onnxtxt");
}

/// The declared types of the inner tensors.
std::string innerShapes(const Workspace& space, const std::string& graph) {
  space.writeGraph("m.onnxtxt", graph);
  space.expect(0, "onnxfold optimize m.onnxtxt -o a.onnx && onnxfold optimize a.onnx -o b.onnx && cmp a.onnx b.onnx");
  const LoadedModel result = loadModel(space.path("a.onnx"));
  Strings shapes;
  for (const Node* node : result.model.graph->nodes()) {
    const Value& value = node->output();
    if (!value.isGraphOutput()) shapes.push_back(value.declaration ? describe(value.declaration->facts) : "none");
  }
  return join(shapes, " ");
}

}  // namespace

TEST_CASE("an image comes as uint8 NHWC, and is normalized by the first layer where its padding allows") {
  const Workspace space;
  const std::string weights = "float[1,2,2,2] w = {1,2,3,4,-5,6,7,8}";
  for (const bool isPadded : {false, true}) {
    const std::string conv = isPadded ? "Conv<pads = [1,1,0,0]>" : "Conv";
    const std::string output = isPadded ? "(float[N,1,4,5] y)" : "(float[N,1,3,4] y)";
    const std::string result = editedLike(
        space, cat("(float[N,2,4,5] x) => ", output, " <", weights, "> { y = ", conv, "(x, w) }"),
        "--input-type uint8 --input-layout nhwc --mean 120,110 --std x:58,50",
        cat("(uint8[N,4,5,2] x) => ", output, " <", weights, ", float[2] m = {120,110}, float[2] s = {58,50}> {",
            "f = Cast<to = 1>(x)  c = Sub(f, m)  n = Div(c, s)  t = Transpose<perm = [0,3,1,2]>(n)  y = ", conv,
            "(t, w) }"));
    INFO(result);
    CHECK_FALSE((contains(result, "Div(") || contains(result, "Mul(")));
    CHECK((contains(result, "Sub(") || contains(result, "Add(")) == isPadded);
  }
}

TEST_CASE("an input becomes a constant, and the others get new names") {
  const Workspace space;
  editedLike(
      space,
      R"((float[2] "x:0", float[2] k, bool c, int64[N] i) => (float[?] y) {
               p = Mul("x:0", k)  q = Where(c, p, k)  y = Gather(q, i) })",
      "--freeze-input k=0.5 --freeze-input c=true --freeze-input i=1,1,0 --rename x:0=x --rename y=p --test-shape 2",
      "(float[2] x) => (float[3] p) <float k = {0.5}, int64[3] i = {1,1,0}> { h = Mul(x, k)  p = Gather(h, i) }");
}

TEST_CASE("int32 inputs meet a profile without int64") {
  const Workspace space;
  space.write("npu.toml", "accepts.types = ['float', 'int32']");
  const std::string rest =
      " => (float[3] y) <float[4] t = {1,2,3,4}> { p = Gather(t, a)  q = Gather(t, b)  y = Sub(p, q) }";
  editedLike(space, "(int64[3] a, int64[3] b)" + rest, "--target npu.toml --input-type int32",
             "(int32[3] a, int32[3] b)" + rest);
  CHECK(space.expect(3, "onnxfold optimize m.onnxtxt --dry-run --target npu.toml").says("--input-type"));
}

TEST_CASE("float16 becomes float, in branches too") {
  const Workspace space;
  const auto graph = [](const char* type, int code, const char* two) {
    return cat("(", type, "[2] x, bool c, int8[2] i) => (", type, "[2] y) <", type, "[1] w = {", two, "}> {",
               "k = Constant<value = ", type, " {", two, "}>()  f = Cast<to = ", code, ">(i)  a = Mul(x, w)",
               " y = If(c) <then_branch = t () => (", type, "[2] p) { p = Add(a, f) }, else_branch = e () => (", type,
               "[2] q) { q = Sub(a, k) }> }");
  };
  CHECK_FALSE(contains(editedLike(space, graph("float16", 10, "16384"), "--fp32", graph("float", 1, "2")), "float16"));
  space.writeGraph("custom.onnxtxt", "(float16[2] x) => (float16[2] y) { y = custom.Op(x) }");
  CHECK(space.expect(3, "onnxfold optimize custom.onnxtxt --dry-run --fp32").says("cannot be changed from float16"));
}

TEST_CASE("a batch of 1 is overwritten in Reshapes, Resizes and class tokens") {
  const Workspace space;
  const auto graph = [](int n) {
    return cat("(float[", n, ",2,1,2] x) => (float[", n, ",18] y) <int64[4] s = {", n, ",2,2,4}, int64[3] r = {", n,
               ",2,8}, int64[2] f = {", n, ",-1}, int64[3] e = {", n, ",1,1}, float[1,2,1] token = {1,2}> {",
               "u = Resize(x, , , s)  v = Reshape(u, r) ", n > 1 ? "t = Expand(token, e)" : "t = Identity(token)",
               " c = Concat<axis = 2>(t, v)  y = Reshape(c, f) }");
  };
  editedLike(space, graph(1), "--input-shape x:3,2,1,2", graph(3));
}

TEST_CASE("a shape that the graph is bound to is not overwritten") {
  const Workspace space;
  space.writeGraph("mixed.onnxtxt", R"((float[1,2,3] x) => (float[1,6] y) <int64[2] f = {1,6}> {
    r = Reshape(x, f)  m = ReduceMean(r)  y = Sub(r, m) })");
  CHECK(space.expect(3, "onnxfold optimize mixed.onnxtxt -o o.onnx --no-verify --input-shape 4,2,3")
            .says("in a batch of 4, a sample does not give the 'y'"));
  CHECK(space.expect(3, "onnxfold optimize mixed.onnxtxt -o o.onnx --input-shape 1,2,4").says("baked in: Reshape 'r'"));
  space.writeGraph("rows.onnxtxt", "(float[1,3,1] x) => (float[1,3] y) <int64[2] f = {-1,3}> { y = Reshape(x, f) }");
  CHECK(space.expect(3, "onnxfold optimize rows.onnxtxt -o o.onnx --input-shape 1,3,2").says("into the batch"));
  CHECK_FALSE(space.has("o.onnx"));
}

TEST_CASE("an edit that does not fit says why") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[1,8,8,3] x, int64[N] i) => (float[1,8,N,3] y) { y = Gather<axis = 2>(x, i) }");
  for (const auto& [flags, message] :
       std::vector<std::pair<const char*, const char*>>{{"--mean 1", "say which input"},
                                                        {"--mean x:1,2", "no axis of 2 channels"},
                                                        {"--mean i:1", "needs floats"},
                                                        {"--std x:0", "cannot be 0"},
                                                        {"--input-layout x:nhwc", "NHWC already"},
                                                        {"--input-layout i:nhwc", "needs four axes"},
                                                        {"--input-type x:uint9", "is none of"},
                                                        {"--freeze-input i=0.5,1", "no int64 value"},
                                                        {"--freeze-input i=1", "--input-shape"},
                                                        {"--freeze-input x=1,2", "cannot be frozen"},
                                                        {"--rename x=y", "would be named 'y'"},
                                                        {"--rename z=y", "no input or output 'z'"},
                                                        {"--fp16 --fp32", "exclude each other"},
                                                        {"--deny-ops Rellu", "did you mean 'Relu'"},
                                                        {"--split-at x", "no node computes"},
                                                        {"--split-at y", "nothing is left for a tail"}}) {
    const Finished run = space.expect(2, cat("onnxfold optimize m.onnxtxt -o o.onnx ", flags));
    INFO(run.err);
    CHECK(run.says(message));
  }
}

TEST_CASE("inferred shapes are written, with only the names that are right") {
  const Workspace space;
  CHECK(innerShapes(space, "(float[N,3] x) => (int64[2,?] y) { a = Sin(x)  b = NonZero(a)  y = Neg(b) }") ==
        "float[N,3] int64[2,?]");
  CHECK(innerShapes(
            space,
            "(float[N,3] x, float[N,3] z) => (float[?,3] y) { a = Sin(x)  b = Cos(z)  y = Concat<axis = 0>(a, b) }") ==
        "float[?,3] float[?,3]");
  CHECK(innerShapes(
            space,
            "(float[N,3] x, float[N,3] z) => (float[N,6] y) { a = Sin(x)  b = Cos(z)  y = Concat<axis = 1>(a, b) }") ==
        "float[N,3] float[N,3]");
  CHECK(innerShapes(space, R"((float[N,2,3] x, float[3] g) => (float[N,2,3] y) {
          a = Sin(x)  r = Add(a, x)  y = LayerNormalization(r, g) })") == "float[?,2,3] float[?,2,3]");
  CHECK(innerShapes(space, "(float[2] x) => (float[2] y) { a = custom.Op(x)  y = Neg(a) }") == "none");
  space.writeGraph("m.onnxtxt", "(float[2] x) => (float[2] y) { a = Sin(x)  y = Cos(a) }");
  space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt --no-value-info");
  CHECK_FALSE(contains(space.read("o.onnxtxt"), "float[2] a"));
}

}  // namespace onnxfold
