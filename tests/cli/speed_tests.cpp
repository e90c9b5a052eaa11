#include <catch2/catch_test_macros.hpp>

#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

constexpr const char* kPyramid = R"((float[1,2,16,16] x) => (float[1,2,16,16] a, float[1,2,16,16] b) {
    a = MaxPool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>(x)  b = MaxPool<kernel_shape = [9, 9], pads = [4, 4, 4, 4]>(x) })";

}  // namespace

TEST_CASE("--measure reports both times of a choice, and its saved profile gives the same model") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", kPyramid);
  space.write("base.toml", "extends = 'conservative'");
  const Finished run = space.expect(0,
                                    "onnxfold optimize m.onnxtxt -o a.onnx --target base.toml --skip merge-weights "
                                    "--backend cpu --save-choices saved/c.toml --json");
  for (const char* key : {"\"cascade-pools\"", "\"on_ms\"", "\"off_ms\""}) CHECK(contains(run.out, key));
  CHECK(contains(space.read("saved/c.toml"), "\"cascade-pools\""));
  CHECK(contains(space.read("saved/c.toml"), "\"merge-weights\""));
  space.expect(0, "onnxfold optimize m.onnxtxt -o b.onnx --target saved/c.toml");
  CHECK(space.read("a.onnx") == space.read("b.onnx"));
  CHECK(space.expect(2, "onnxfold optimize m.onnxtxt -o b.onnx --target base.toml --save-choices base.toml")
            .says("would replace"));
}

TEST_CASE("--measure leaves a pass that the user names") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", kPyramid);
  CHECK(space.expect(0, "onnxfold optimize m.onnxtxt --dry-run --measure --backend cpu --skip cascade-pools")
            .says("No choice applies"));
}

TEST_CASE("--last-token computes one row of logits, in the branches of a merged decoder too") {
  const Workspace space;
  space.writeGraph("m.onnxtxt",
                   R"((float[1,L,2] x, bool cached) => (float[1,L,3] logits) <float[2,3] w = {1,2,3,4,5,6}> {
      logits = If(cached) <then_branch = t () => (float[1,L,3] a) { a = MatMul(x, w) },
                           else_branch = e () => (float[1,L,3] b) { n = Tanh(x)  b = MatMul(n, w) }> })");
  const Finished run =
      space.expect(0, "onnxfold optimize m.onnxtxt -o o.onnxtxt --last-token --test-shape x:1,100,2 --json");
  CHECK(contains(run.out, "\"flops\": 1400.0"));
  CHECK(contains(run.out, "\"flops\": 212.0"));
  CHECK(contains(space.read("o.onnxtxt"), "float[1,1,3] logits"));
  space.writeGraph("flat.onnxtxt", "(float[4] x) => (float[4] y) { y = Neg(x) }");
  CHECK(space.expect(2, "onnxfold optimize flat.onnxtxt --dry-run --last-token").says("'logits'"));
}

TEST_CASE("bench --generate times tokens after a prompt of the size that --dim gives") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", R"((int64[1,L] ids, float[1,P,2] past) => (float[1,L,2] logits, float[1,T,2] present)
      <float[2,2] table = {1,2,4,3}, int64[1] one = {1}> {
      e = Gather(table, ids)  present = Concat<axis = 1>(past, e)  m = ReduceMean(present, one)  logits = Add(e, m) })");
  const Finished run = space.expect(0, "onnxfold bench m.onnxtxt --generate 4 --dim L=9 --dim P=3 --profile");
  for (const char* text : {"ids[1,9] past[1,3,2]", "per token", "append", "Operators by time"}) CHECK(run.says(text));
  CHECK(space.expect(0, "onnxfold bench m.onnxtxt --generate 2 --json").says("\"token_ms\""));
  CHECK(space.expect(0, "onnxfold run model.onnx --dim batch=5").says("float[5,4]"));
  CHECK(space.expect(2, "onnxfold verify model.onnx model.onnx --dim bach=5").says("'batch'"));
  CHECK(space.expect(2, "onnxfold bench model.onnx --generate 2").says("KV cache"));
}

}  // namespace onnxfold
