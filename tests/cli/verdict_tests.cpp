#include <catch2/catch_test_macros.hpp>

#include "tests/cli/workspace.h"

namespace onnxfold {

TEST_CASE("a bypassed operator stands in the verdict, and is not enough for --require-verify") {
  const Workspace space;
  space.write("m.onnxtxt", R"(<ir_version: 8, opset_import: ["" : 18, "my" : 1]>
      g (float[4] x) => (float[4] y) { i = Identity(x)  c = my.Op(i)  y = Neg(c) })");
  const Finished run = space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnx");
  CHECK(run.says("but my.Op cannot run here"));
  CHECK_FALSE(run.says("Verified"));
  CHECK(space.expect(3, "onnxfold optimize m.onnxtxt -o p.onnx --require-verify").says("my.Op"));
  CHECK_FALSE(space.has("p.onnx"));
}

TEST_CASE("--fp16 does not pass off a float model as its result") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[64] x) => (float[64] y) { y = Tanh(x) }");
  space.expect(1, "onnxfold optimize m.onnxtxt -o o.onnx --fp16 --rtol 0 --atol 1e-7");
  CHECK_FALSE(space.has("o.onnx"));
  space.writeGraph("i.onnxtxt", "(int64[2] x) => (int64[2] y) { y = Neg(x) }");
  CHECK(space.expect(0, "onnxfold optimize i.onnxtxt -o o.onnx --fp16").says("no node can compute in float16"));
}

TEST_CASE("neither a constant output nor an inner difference stands beside the word matches") {
  const Workspace space;
  space.writeGraph("shape.onnxtxt", "(float[4] x) => (int64 n) { n = Size(x) }");
  space.writeGraph("a.onnxtxt", "(float[4] x) => (float[4] y) { t = Neg(x)  y = Abs(t) }");
  space.writeGraph("b.onnxtxt", "(float[4] x) => (float[4] y) { t = Identity(x)  y = Abs(t) }");
  for (const char* pair : {"shape.onnxtxt shape.onnxtxt", "a.onnxtxt b.onnxtxt"}) {
    const Finished run = space.expect(0, std::string("onnxfold verify ") + pair);
    INFO(run.out);
    CHECK(run.says("No fault found"));
    CHECK_FALSE((run.says("Verified") || run.says("match")));
  }
}

TEST_CASE("verify and check compare a pinned or cut copy with its source") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[N,4] x) => (float[N,4] y) { t = Tanh(x)  y = Exp(t) }");
  for (const char* flags : {"--input-shape x:3,4", "--outputs t", "--inputs t --dim N=2"}) {
    space.expect(0, std::string("onnxfold optimize m.onnxtxt -o copy.onnx ") + flags);
    CHECK(space.expect(0, "onnxfold verify m.onnxtxt copy.onnx").says("but the second model is"));
    CHECK(space.expect(0, "onnxfold check copy.onnx --baseline m.onnxtxt").says("but the second model is"));
    space.expect(1, "onnxfold verify m.onnxtxt copy.onnx --strict-interface");
    space.expect(1, "onnxfold check copy.onnx --baseline m.onnxtxt --strict-interface");
  }
}

TEST_CASE("a model that has lost an output does not pass its baseline") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[4] x) => (float[4] y, float[4] z) { y = Tanh(x)  z = Exp(x) }");
  space.expect(0, "onnxfold optimize m.onnxtxt -o copy.onnx --outputs y && onnxfold verify m.onnxtxt copy.onnx");
  CHECK(space.expect(1, "onnxfold check copy.onnx --baseline m.onnxtxt").says("output 'z' is gone"));
}

TEST_CASE("check tries other sizes, unless it is given some") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[N,1,T] x) => (float[N,1,?] y) { y = MaxPool<kernel_shape=[300]>(x) }");
  space.expect(0, "onnxfold check m.onnxtxt");
  space.expect(1, "onnxfold check m.onnxtxt --test-shape x:1,1,64");
}

TEST_CASE("samples that nobody asked for run in bounded memory") {
  const Workspace space;
  // No output varies, so every size is tried, and the product of three lengths of 512 takes 512 MiB.
  space.writeGraph("m.onnxtxt",
                   R"((float[N,T] x) => (float y) <int64[1] one = {1}, int64[2] two = {1,2}, float zero = {0}> {
      a = Unsqueeze(x, two)  b = Transpose<perm=[0,3,1,2]>(a)  c = Transpose<perm=[0,1,3,2]>(a)
      m = Mul(a, b)  n = Mul(m, c)  s = ReduceMax<keepdims=0>(n)  y = Mul(s, zero) })");
  const Finished run = space.expect(3, "onnxfold verify m.onnxtxt m.onnxtxt");
  CHECK(run.says("x[2,2]"));
  CHECK_FALSE(run.says("x[1,512]"));
}

TEST_CASE("the first difference is named though a pool hides most of it") {
  const Workspace space;
  space.expect(0, "sed s/Relu/LeakyRelu/ $ROOT/models/sample.onnxtxt > leaky.onnxtxt");
  CHECK(space.expect(1, "onnxfold verify $ROOT/models/sample.onnxtxt leaky.onnxtxt")
            .says("first difference is at 'active'"));
}

}  // namespace onnxfold
