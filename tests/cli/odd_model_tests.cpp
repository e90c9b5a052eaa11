// Models and names that are odd enough to have been handled wrongly.
#include <array>

#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

/// A model whose 256 weights lie in the file of this name.
void writeWithWeightsIn(const Workspace& space, const std::string& file) {
  space.write(file, std::string(1024, '\0'));
  space.writeGraph("m.onnxtxt", cat(R"((float[256] x) => (float[256] y) <float[256] w = ["location": ")", file,
                                    R"("]> { y = Sub(w, x) })"));
}

/// Each Gather nearly doubles the rank. ONNX's inference follows that; ours does not take the first rank as known.
std::string graphOfEndlessRank() {
  std::string nodes = "v0 = ConstantOfShape<value = int64[1] {0}>(shape)";
  for (int i = 0; i < 30; ++i) nodes += cat("  v", i + 1, " = Gather(v", i, ", v", i, ")");
  return cat("(int64[100] shape) => (int64 y) { ", nodes, "  y = Size(v30) }");
}

}  // namespace

TEST_CASE("no report and no output overwrites the model's weights") {
  const Workspace space;
  writeWithWeightsIn(space, "w.json");
  CHECK(space.expect(2, "onnxfold check m.onnxtxt --report w.json").says("holds the weights"));
  CHECK(space.expect(2, "onnxfold check . --report w.json").says("holds the weights"));
  CHECK(space.read("w.json") == std::string(1024, '\0'));
  writeWithWeightsIn(space, "output_0.npy");
  CHECK(space.expect(2, "onnxfold run m.onnxtxt --output-dir .").says("holds the weights"));
  CHECK(space.read("output_0.npy") == std::string(1024, '\0'));
}

TEST_CASE("no output overwrites the model") {
  const Workspace space;
  space.expect(0, "cp model.onnx output_0.pb");
  CHECK(space.expect(2, "onnxfold run output_0.pb --output-dir . --output-format pb").says("would overwrite"));
  space.expect(0, "cmp model.onnx output_0.pb");
}

TEST_CASE("a link that is IN and OUT leaves its target's weights alone") {
  const Workspace space;
  writeWithWeightsIn(space, "w.bin");
  space.expect(0, "onnxfold optimize m.onnxtxt -o m.onnx && mv m.onnx first.onnx && ln -s first.onnx m.onnx");
  space.expect(0, "ln m.onnx.data before && onnxfold optimize m.onnx -o m.onnx");
  space.expect(0, "test before -ef m.onnx.data && test -f m.onnx.1.data && onnxfold verify first.onnx m.onnx");
}

TEST_CASE("an empty temporary file goes once its writer is dead") {
  const Workspace space;
  // No process has an id above 2^22, and one always has 1.
  space.write(".o.onnx.99999999-0.onnxfold-tmp", "");
  space.write(".o.onnx.1.data.99999999-0.onnxfold-tmp", "");
  space.write(".o.onnx.1-0.onnxfold-tmp", "");
  space.expect(0, "onnxfold optimize model.onnx -o o.onnx");
  CHECK(!space.has(".o.onnx.99999999-0.onnxfold-tmp"));
  CHECK(!space.has(".o.onnx.1.data.99999999-0.onnxfold-tmp"));
  CHECK(space.has(".o.onnx.1-0.onnxfold-tmp"));
}

TEST_CASE("a function that only a default graph calls is kept") {
  const Workspace space;
  space.write("m.onnxtxt", R"(<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
      g (bool c) => (bool y) { i = Identity(c)  y = my.Outer(i) }
      <domain: "my", opset_import: ["" : 18, "my" : 1]>
      Outer <b: graph = k () => (bool z) { t = Constant<value = bool {1}>()  z = my.Inner(t) }> (c) => (y) {
        y = If(c) <then_branch: graph = @b, else_branch: graph = @b> }
      <domain: "my", opset_import: ["" : 18]> Inner (a) => (b) { b = Not(a) })");
  space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnx --skip inline-functions && onnxfold run o.onnx");
}

TEST_CASE("a branch that cannot run is mentioned, and stays in float") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", R"((bool c, float[2,3] x) => (float[?,?] y) <int64[1] axes = {0}> {
      y = If(c) <then_branch = t () => (float[?,?] a) { s = Squeeze(x, axes)  a = Unsqueeze(s, axes) },
                 else_branch = e () => (float[?,?] b) { b = Relu(x) }> })");
  CHECK(space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt --fp16").says("subgraph of If 'y'"));
  CHECK(contains(space.read("o.onnxtxt"), "Squeeze(x, axes)"));
}

TEST_CASE("a function's default graph is sorted, and reads none of the function's values") {
  const Workspace space;
  const auto writeWithDefault = [&](const char* nodes) {
    space.write("m.onnxtxt", cat(R"(<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        g (bool c) => (float[1] y) { y = my.F(c) } <domain: "my", opset_import: ["" : 18]>
        F <b: graph = k () => (float[1] o) { )",
                                 nodes, R"( }> (c) => (y) {
          y = If(c) <then_branch: graph = @b, else_branch: graph = @b> })"));
  };
  writeWithDefault("o = Neg(r)  r = RandomUniform<shape = [1]>()");
  space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnx");
  writeWithDefault("o = Cast<to = 1>(c)");
  CHECK(space.expect(2, "onnxfold inspect m.onnxtxt").says("'c' is used but never defined"));
}

TEST_CASE("a custom operator is the same only with the same inputs, wherever it stands") {
  const Workspace space;
  const auto write = [&](const char* name, const char* nodes) {
    space.write(name, cat(R"(<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        g (float[8] x, float[8] z) => (float[8] y) <bool k = {1}> { a = Sin(z) )",
                          nodes, " y = Add(t, a) }"));
  };
  write("one.onnxtxt", "t = my.Foo(x)");
  write("two.onnxtxt", "t = my.Foo(x, z)");
  write("gap.onnxtxt", R"(t = my.Foo(x, "", z))");
  for (const char* pair : {"one.onnxtxt two.onnxtxt", "two.onnxtxt one.onnxtxt", "two.onnxtxt gap.onnxtxt"})
    CHECK(space.expect(1, cat("onnxfold verify ", pair)).says("is given differ"));
  write("inner.onnxtxt", R"(t = If(k) <then_branch = p () => (float[8] u) { u = my.Foo(x) },
                                       else_branch = q () => (float[8] v) { v = Neg(x) }>)");
  space.expect(0, "onnxfold verify inner.onnxtxt one.onnxtxt && onnxfold verify one.onnxtxt inner.onnxtxt");
}

TEST_CASE("an input is generated for a Loop without a trip count") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", R"((int64 n, float[1] x) => (float[1] y) { c = Cast<to = 9>(n)
      y = Loop("", c, x) <body = b (int64 i, bool go, float[1] v) => (bool again, float[1] o) {
        again = Not(go)  o = Neg(v) }> })");
  space.expect(0, "onnxfold run m.onnxtxt");
}

TEST_CASE("a data file gets a name that loaders accept") {
  const Workspace space;
  writeWithWeightsIn(space, "w.bin");
  space.expect(0, R"(onnxfold optimize m.onnxtxt -o 'a\b..onnx' && onnxfold run 'a\b..onnx')");
  CHECK(space.has("a_b_.onnx.data"));
}

TEST_CASE("a report that cannot be written is mentioned even with -q") {
  const Workspace space;
  const char* command = "trap '' XFSZ; ulimit -f 3; onnxfold optimize model.onnx -o o.onnx --report r.html -q";
  CHECK(space.expect(0, command).says("not its report"));
}

TEST_CASE("a configuration of deeply dotted keys is refused") {
  const Workspace space;
  std::string key = "a";
  for (int i = 0; i < 100'000; ++i) key += ".a";
  space.write("onnxfold.toml", key + " = 1");
  CHECK(space.expect(2, "onnxfold check model.onnx").says("limit of 5000 dots"));
}

TEST_CASE("a function is inlined only if its operators mean the same in the model's opset") {
  const Workspace space;
  const auto optimizeWith = [&](const char* op) {
    space.write("m.onnxtxt", cat(R"(<ir_version: 8, opset_import: ["" : 14, "my" : 1]>
        g (float[2,3,4] x) => (float[2,3,4] y) { y = my.f(x) }
        <domain: "my", opset_import: ["" : 12]> f (a) => (b) { b = )",
                                 op, "(a) }"));
    return space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt --no-verify");
  };
  CHECK(optimizeWith("Softmax").says("Softmax of opset 12"));
  CHECK(contains(space.read("o.onnxtxt"), "my.f"));
  optimizeWith("Sin");
  CHECK_FALSE(contains(space.read("o.onnxtxt"), "my.f"));
}

TEST_CASE("an opset that an early IR version imports is not lost") {
  const Workspace space;
  space.write("m.onnxtxt", R"(<ir_version: 2, opset_import: ["" : 13]> g (float[2] x) => (float[2] y) { y = Sin(x) })");
  CHECK(space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnx --no-verify && onnxfold inspect o.onnx")
            .says("ai.onnx 13"));
}

TEST_CASE("a Scan is not converted across its loss of the batch axis") {
  const Workspace space;
  space.write("m.onnxtxt", R"(<ir_version: 4, opset_import: ["" : 8]> g (float[1,3,2] x) => (float[1,3,2] y) {
      y = Scan<num_scan_inputs = 1, body = b (float[2] a) => (float[2] r) { r = Neg(a) }>("", x) })");
  CHECK(space.expect(3, "onnxfold optimize m.onnxtxt -o o.onnx --opset 11").says("Scan 'y'"));
}

TEST_CASE("the statistics of a BatchNormalization that trains share no constant") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", R"((float[4,2] x) => (float[4,2] y)
      <float[2] scale = {1,1}, float[2] bias = {0,0}, float[2] mean = {0,0}, float[2] variance = {1,1}> {
      y, m, v = BatchNormalization<training_mode = 1>(x, scale, bias, mean, variance) })");
  space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt");
  CHECK(contains(space.read("o.onnxtxt"), "(x, scale, bias, mean, variance)"));
}

TEST_CASE("check outlives ONNX's shape inference") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", graphOfEndlessRank());
  const Finished both = space.expect(3, "onnxfold check m.onnxtxt model.onnx");
  CHECK((both.says("ONNX's shape inference") && both.says("model.onnx")));
}

TEST_CASE("optimize outlives ONNX's shape inference") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", graphOfEndlessRank());
  CHECK(space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnx --opset 19 && onnxfold inspect o.onnx")
            .says("ai.onnx 19"));
}

TEST_CASE("a subgraph's outer name and stale output fail the check, and optimize mends them") {
  const Workspace space;
  for (const char* branch : {"(float[2] r) { q = Sin(x)  r = Cos(q) }", "(float[7] r) { r = Sin(x) }"}) {
    space.writeGraph("m.onnxtxt",
                     cat("(bool c, float[2] x) => (float[2] y) { q = Neg(x)  y = If<then_branch = t () => ", branch,
                         ", else_branch = e () => (float[2] s) { s = Abs(q) }>(c) }"));
    space.expect(1, "onnxfold check m.onnxtxt");
    space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnx && onnxfold check o.onnx");
  }
}

TEST_CASE("a link's target in another folder is not given data that the link cannot find") {
  const Workspace space;
  writeWithWeightsIn(space, "w.bin");
  space.expect(0,
               "mkdir blobs && onnxfold optimize m.onnxtxt -o blobs/a --external-data never && ln -s blobs/a m.onnx");
  CHECK(space.expect(2, "onnxfold optimize m.onnx -o blobs/a --external-data always").says("links to it"));
  space.expect(0, "onnxfold optimize m.onnx -o blobs/a && onnxfold check m.onnx");
  space.expect(0, "mv blobs/a blobs/b && ln -s b blobs/a");
  space.expect(2, "onnxfold optimize m.onnx -o blobs/a --external-data always");
  space.expect(0, "ln -s blobs/a.data a.data && onnxfold optimize m.onnx -o blobs/a --external-data always");
  space.expect(0, "onnxfold check m.onnx");
}

TEST_CASE("a body's stale input is corrected with its output") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", R"((float[2,3] x, int64 n) => (float[2,3] y) <bool t = {1}> {
      y = Loop(n, t, x) <body = b (int64 i, bool c, float[1,3] a) => (bool d, float[1,3] z) {
        d = Identity(c)  z = Sin(a) }> })");
  space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt && onnxfold check o.onnxtxt");
  CHECK(!contains(space.read("o.onnxtxt"), "[1,3]"));
}

TEST_CASE("unnamed custom nodes are paired by their inputs") {
  const Workspace space;
  space.writeGraph("a.onnxtxt", "(float[2] x) => (float[2] y) { s = Sin(x) a = c.Op(s) b = c.Op(s, x) y = Add(a, b) }");
  space.writeGraph("b.onnxtxt", "(float[2] x) => (float[2] y) { s = Sin(x) q = c.Op(s, x) p = c.Op(s) y = Add(p, q) }");
  space.expect(0, "onnxfold verify a.onnxtxt b.onnxtxt");
}

TEST_CASE("a standard pool has no channels_last") {
  const Workspace space;
  space.writeGraph("m.onnxtxt",
                   "(float[1,4000,2,2] x) => (float[?,?,?,?] y) { y = GlobalMaxPool<channels_last = 1>(x) }");
  CHECK(space.expect(0, "onnxfold run m.onnxtxt").says("float[1,4000,1,1]"));
}

TEST_CASE("GatherND takes several batches of indices for one of the data, as ONNX Runtime does") {
  const Workspace space;
  space.writeGraph("m.onnxtxt",
                   "() => (float[4] y) <float[2,2] a = {1,2,3,4}, int64[4,1] i = {1,0,1,1}>"
                   "{ y = GatherND<batch_dims = 1>(a, i) }");
  CHECK(space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt").says("Verified"));
  CHECK(space.expect(0, "tr -d ' ' < o.onnxtxt").says("{2.0,1.0,4.0,4.0}"));
}

TEST_CASE("SpaceToDepth has no mode") {
  const Workspace space;
  const char* head = "(float[1,2,2,2] x) => (float[1,8,1,1] y) { y = SpaceToDepth<blocksize = 2";
  space.writeGraph("a.onnxtxt", cat(head, ">(x) }"));
  space.writeGraph("b.onnxtxt", cat(head, R"(, mode = "CRD">(x) })"));
  space.expect(0, "onnxfold verify a.onnxtxt b.onnxtxt");
}

TEST_CASE("Pow keeps the parity of a large integer exponent") {
  const Workspace space;
  space.writeGraph("m.onnxtxt",
                   R"((float[2] x) => (float[2] y) <int64 e = {16777217}> { s = Sign(x)  y = Pow(s, e) })");
  space.writeGraph("sign.onnxtxt", "(float[2] x) => (float[2] y) { y = Sign(x) }");
  space.expect(0, "onnxfold verify sign.onnxtxt m.onnxtxt");
}

TEST_CASE("operands that do not fit each other are refused before any backend sees them") {
  const std::vector<std::array<const char*, 3>> models = {
      {"float[1,1,3,4] q, float[1,2,5,4] k", "Attention(q, k, k)", "no multiple"},
      {"float[4,2,3,4] q, float[1,2,5,4] k", "Attention(q, k, k)", "batch sizes"},
      {"float[1,3,8] q, float[1,2,5,4] k", "Attention<q_num_heads = 2>(q, k, k)", "must have rank 3"},
      {"float[1,1,1,1] a, int8[1,1,1,1] z", "com.microsoft.FusedConv(a, a, , z)", "one type"},
      {"float[2,2] a, int4[2,2] b", "com.microsoft.FusedMatMul(a, b)", "one type"},
      {"float[2,2,3] a, int64[1,1] i", "GatherND<batch_dims = 1>(a, i)", "batch sizes"},
      {"float[0,2,3] a, int64[1,1] i", "GatherND<batch_dims = 1>(a, i)", "batch sizes"},
      {"uint8[1,1,1,1] a, double z", "ConvInteger(a, a, z)", "one type"},
      {"uint8[2,2] a, uint8 u, float z", "MatMulInteger(a, a, u, z)", "one type"},
      {"uint8[1,1,1,1] a, float s, uint8 z, float[1] b", "QLinearConv(a, s, z, a, s, z, s, z, b)", "must be int32"},
      {"int8[2,3] a, float[3] s, int8[2] z", "DequantizeLinear(a, s, z)", "zero points"},
      {"uint8[4] a, float[4] s, uint8 z", "com.microsoft.QLinearAdd(a, s, z, a, s, z, s, z)", "one element"},
  };
  const Workspace space;
  for (const auto& [inputs, node, cause] : models) {
    space.write("m.onnxtxt", cat(R"(<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]> g ()", inputs,
                                 ") => (float y) { y = ", node, " }"));
    INFO(node);
    CHECK(space.expect(2, "onnxfold optimize m.onnxtxt -o o.onnx --no-verify").says(cause));
  }
}

}  // namespace onnxfold
