// Small files that stand for much: by their functions, their strings or their declared sizes.
#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

constexpr const char* kHeader = R"(<ir_version: 10, opset_import: ["" : 20, "my" : 1]>)";
constexpr const char* kFunctionHeader = R"( <domain: "my", opset_import: ["" : 20, "my" : 1]> )";

/// Each function calls the one before it twice, and the first is a Sin with this label.
std::string treeOfCalls(int depth, const std::string& label) {
  std::string text = cat(kHeader, "g (float[1] x) => (float[1] y) { y = my.F", depth, "(x) }", kFunctionHeader,
                         "F0 (a) => (b) { ", label, " b = Sin(a) }");
  for (int i = 1; i <= depth; ++i)
    text += cat(kFunctionHeader, "F", i, " (a) => (b) { t = my.F", i - 1, "(a)  b = my.F", i - 1, "(t) }");
  return text;
}

}  // namespace

TEST_CASE("a tree of calls that memory cannot hold is neither run nor inlined") {
  const Workspace space;
  space.write("m.onnxtxt", treeOfCalls(16, ""));
  CHECK(space.expect(3, "ONNXFOLD_MEMORY_MIB=64 onnxfold run m.onnxtxt").says("expand to 196607 nodes"));
  CHECK(space.expect(0, "ONNXFOLD_MEMORY_MIB=64 onnxfold optimize m.onnxtxt -o o.onnxtxt").says("Unverified"));
  CHECK(contains(space.read("o.onnxtxt"), "my.F16"));
}

TEST_CASE("a long name counts in each copy of a function") {
  const Workspace space;
  space.write("m.onnxtxt", treeOfCalls(10, cat("[", std::string(200'000, 'n'), "]")));
  CHECK(space.expect(3, "ONNXFOLD_MEMORY_MIB=64 onnxfold run m.onnxtxt").says("its functions expand to"));
}

TEST_CASE("what a run keeps beside elements counts towards the limit on memory") {
  const Workspace space;
  for (const char* nodes : {// Empty pieces.
                            R"(s = ConstantOfShape<value = int32[1] {0}>(many)  e = Slice(x, zero, zero)
                               q = SplitToSequence(e, s)  y = SequenceAt(q, n))",
                            // A body for each shape.
                            R"(y = Loop(n, "", x) <body = b (int64 i, bool c, float[1] v) => (bool c, float[1] o) {
                               k = Add(i, one)  e = Expand(v, k)  o = CenterCropPad(e, one) }>)",
                            // A kernel's tables.
                            R"(r = Reshape(x, ones)  w = Expand(r, tall)  y = MaxPool<kernel_shape = [2,1]>(w))",
                            R"(r = Reshape(x, ones)  w = Expand(r, tall)  y = Conv<auto_pad = "SAME_UPPER">(r, w))",
                            R"(r = Reshape(x, ones)  y = Resize(r, "", "", tall))"}) {
    space.writeGraph("m.onnxtxt",
                     cat(R"((float[1] x) => (float[] y) <int64 n = {9000}, int64[1] zero = {0}, int64[1] one = {1},
        int64[1] many = {900000}, int64[4] ones = {1,1,1,1}, int64[4] tall = {1,1,4000000,1}> { )",
                         nodes, " }"));
    CHECK(space.expect(3, "ONNXFOLD_MEMORY_MIB=64 onnxfold run m.onnxtxt").says("exceed the limit of 64"));
  }
}

TEST_CASE("the mean of millions of numbers does not drift") {
  const Workspace space;
  for (const char* shape : {"1,1,1,4000000", "1,1,4000000,1"}) {
    space.writeGraph("m.onnxtxt", cat("(float[1] x) => (float[1,1,1,1] y) <int64[4] s = {", shape,
                                      "}> { e = Expand(x, s)  y = GlobalAveragePool(e) }"));
    space.writeGraph("same.onnxtxt",
                     "(float[1] x) => (float[1,1,1,1] y) <int64[4] s = {1,1,1,1}> { y = Reshape(x, s) }");
    space.expect(0, "onnxfold verify same.onnxtxt m.onnxtxt --input-range x:0.1..0.9");
  }
}

TEST_CASE("strings count towards the limit on memory") {
  const Workspace space;
  std::string nodes;
  for (int i = 0; i < 40; ++i) nodes += cat(" s", i + 1, " = StringConcat(s", i, ", s", i, ")");
  space.write("m.onnxtxt", cat(kHeader, "g (string[1] s0) => (string[1] s40) {", nodes, " }"));
  CHECK(space.expect(3, "ONNXFOLD_MEMORY_MIB=64 onnxfold run m.onnxtxt").says("exceed the limit of 64"));
}

TEST_CASE("a long string of few parts splits in little memory") {
  const Workspace space;
  const std::string word(2'000'000, 'a');
  space.write("m.onnxtxt",
              cat(kHeader, "g () => (int64[1] n) <string[1] s = {\"", word, " b\"}> { p, n = StringSplit(s) }"));
  space.expect(0, "ONNXFOLD_MEMORY_MIB=64 onnxfold run m.onnxtxt");
}

TEST_CASE("a limit on memory that is no number is refused") {
  const Workspace space;
  for (const char* limit : {"8G", "-5", "nan", "inf", "1e999"})
    CHECK(space.expect(2, cat("ONNXFOLD_MEMORY_MIB=", limit, " onnxfold run model.onnx")).says("number of MiB"));
}

TEST_CASE("memory that holds one model but not two leaves the result unverified, not failed") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", R"((float[1,8] x) => (float[1300000,8] y) <int64[2] s = {1300000,8}> {
      i = Identity(x)  y = Expand(i, s) })");
  space.expect(0, "ONNXFOLD_MEMORY_MIB=100 onnxfold run m.onnxtxt");
  const Finished finished = space.expect(0, "ONNXFOLD_MEMORY_MIB=100 onnxfold optimize m.onnxtxt -o o.onnx");
  CHECK(finished.says("Unverified"));
  CHECK(finished.says("out of memory"));
}

TEST_CASE("a model that is too large for text is refused before any is made") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", R"((float[4000000] x) => (float[4000000] y)
      <float[4000000] w = ["location": "w.bin"]> { y = Sub(w, x) })");
  space.expect(0, "truncate -s 16000000 w.bin");
  CHECK(space.expect(3, "ONNXFOLD_MEMORY_MIB=64 onnxfold optimize m.onnxtxt -o o.onnxtxt").says("write .onnx"));
}

TEST_CASE("inspect counts FLOPs at sizes that no memory holds") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[N,1000000] x) => (float[N,1000000] y) { y = Relu(x) }");
  CHECK(space.expect(0, "onnxfold inspect m.onnxtxt --test-shape x:1000000,1000000").says("x=[1000000,1000000]"));
}

TEST_CASE("check gives a limit the status that other commands give it") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[1] x, int64[33] s) => (int64 y) { t = Reshape(x, s)  y = Size(t) }");
  CHECK(space.expect(3, "onnxfold check m.onnxtxt").says("limit of 32"));
}

}  // namespace onnxfold
