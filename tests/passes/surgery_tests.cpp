#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"
#include "passes/rewrite.h"
#include "passes/surgery/surgery.h"
#include "runtime/session/session.h"
#include "tests/passes/text_case.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr std::string_view kHeader = "<ir_version: 8, opset_import: [\"\" : 18]>";
constexpr std::string_view kTwoInputs = R"(
  g (float[N,3] x, float[N,3] z, float[3] w) => (float[N,3] y, float[M] flat) <float[3] w = {1,2,3}, int64[1] all = {-1}> {
    a = Mul(x, w)  b = Relu(a)  y = Add(b, z)  flat = Reshape(y, all) })";

/// As a user gets it: written, and read again.
Model reloaded(const Model& model) {
  CHECK(checkWithOnnx(model, true).empty());
  return parseModel(printModel(model));
}

std::string interfaceAfter(const SurgeryOptions& options, std::string_view text = kTwoInputs) {
  Model model = parseModel(cat(kHeader, text));
  applySurgery(model, options, &onnxSchemas());
  const Model result = reloaded(model);
  std::string line;
  for (const Value* input : result.graph->inputs()) line += cat(input->name(), toString(*input->shape()), ' ');
  for (const Node* node : result.graph->nodes()) line += cat(node->type(), ' ');
  for (const Value* output : result.graph->outputs())
    line += cat(output->name(), toString(*output->declaration->facts.shape), ' ');
  return line;
}

/// Each node but Cast with the type of its first input. The outputs must stay close to the original's.
std::string typesAfterHalving(const std::string& text, const std::set<std::string>& keep = {}) {
  const TextCase test{.before = text};
  const Model original = test.original();
  Model model = test.original();
  rewrite(model, {.only = {"float16"}, .keep = keep, .schemas = &onnxSchemas()});
  const Model result = reloaded(model);
  const RuntimeOptions options{.backend = BackendKind::Reference, .threads = 1};
  for (const Feed& feed : test.feeds(original)) {
    CHECK(tensorDifference(makeRunner(original, options)->run(feed)[0].tensor,
                           makeRunner(result, options)->run(feed)[0].tensor, 5e-3)
              .empty());
  }
  std::string line;
  for (const Node* node : allNodes(*model.graph))
    line += node->is(Op::Cast) ? "Cast " : cat(node->type(), ':', typeName(node->input(0).type()), ' ');
  return line;
}

}  // namespace

TEST_CASE("a pinned input keeps what else the file says of it") {
  const auto sizeWith = [](const std::string& fields) {
    Model model = parseModel(cat(kHeader, kTwoInputs));
    Value& input = *model.graph->inputs()[0];
    input.declaration =
        std::make_shared<Declaration>(Declaration{input.declaration->facts, input.declaration->opaque + fields});
    applySurgery(model, {.dimensions = {{"N", "2"}}}, &onnxSchemas());
    CHECK(reloaded(model).graph->inputs()[0]->facts().staticShape() == Shape{2, 3});
    return savedSize(model);
  };
  // Field 3 of a ValueInfoProto.
  const std::string docString = "\x1a\x05notes";
  CHECK(sizeWith(docString) == sizeWith("") + docString.size());
}

TEST_CASE("pinning an input pins every size that follows from it") {
  CHECK(interfaceAfter({.inputShapes = {{"x", {2, 3}}}}) == "x[2,3] z[2,3] w[3] Mul Relu Add Reshape y[2,3] flat[6] ");
  CHECK(interfaceAfter({.dimensions = {{"N", "4"}}}) == "x[4,3] z[4,3] w[3] Mul Relu Add Reshape y[4,3] flat[12] ");
  CHECK(interfaceAfter({.inputShapes = {{"x", {48, 320}}}}, "g (float[S,S] x) => (float[S,S] y) { y = Relu(x) }") ==
        "x[48,320] Relu y[48,320] ");
}

TEST_CASE("pinning an input leaves no inner name that stands for a number") {
  Model model = parseModel(cat(kHeader, R"(g (float[N,C] x) => (int64[2,?] y) <float[rows,C] a, int64[2,found] b> {
    a = Relu(x)  b = NonZero(a)  y = Neg(b) })"));
  applySurgery(model, {.inputShapes = {{"x", {4, -1}}}}, &onnxSchemas());
  const Model result = reloaded(model);
  CHECK(toString(*result.graph->nodes()[0]->output().declaration->facts.shape) == "[4,C]");
  CHECK(toString(*result.graph->nodes()[1]->output().declaration->facts.shape) == "[2,?]");
}

TEST_CASE("a dimension is renamed everywhere, and initializers freeze") {
  CHECK(interfaceAfter({.dimensions = {{"N", "batch"}}, .freezeInitializers = true}) ==
        "x[batch,3] z[batch,3] Mul Relu Add Reshape y[batch,3] flat[M] ");
}

TEST_CASE("cutting drops the nodes and inputs that are no longer needed") {
  CHECK(interfaceAfter({.outputs = {"b", "a"}}) == "x[N,3] w[3] Mul Relu b[N,3] a[N,3] ");
  CHECK(interfaceAfter({.inputs = {"a"}, .outputs = {"y"}}) == "z[N,3] a[N,3] Relu Add y[N,3] ");
}

TEST_CASE("a static shape is overwritten, with the sizes that follow from it") {
  CHECK(interfaceAfter({.inputShapes = {{"x", {4, 2, 5}}}}, R"(g (float[1,2,3] x) => (float[1,6] y)
          <int64[2] flat = {1,-1}, float[1,2,3] a> { a = Relu(x)  y = Reshape(a, flat) })") ==
        "x[4,2,5] Relu Reshape y[4,10] ");
}

TEST_CASE("inputs and outputs may swap their names, or take an inner one") {
  CHECK(interfaceAfter({.renames = {{"x", "z"}, {"z", "x"}, {"y", "a"}}}) ==
        "z[N,3] x[N,3] w[3] Mul Relu Add Reshape a[N,3] flat[M] ");
  CHECK(interfaceAfter({.outputs = {"a"}, .renames = {{"y", "dropped"}, {"a", "kept"}}}) ==
        "x[N,3] w[3] Mul kept[N,3] ");
}

TEST_CASE("surgery names what does not fit") {
  CHECK_THROWS_WITH(interfaceAfter({.inputShapes = {{"x", {2, 4}}}}), ContainsSubstring("baked in: Mul 'a'"));
  CHECK_THROWS_WITH(interfaceAfter({.inputShapes = {{"w", {4}}}}), ContainsSubstring("does not fit the input 'w'"));
  CHECK_THROWS_WITH(interfaceAfter({.inputShapes = {{"x", {2}}}}), ContainsSubstring("does not fit the input 'x'"));
  CHECK_THROWS_WITH(interfaceAfter({.inputShapes = {{"a", {2, 3}}}}), ContainsSubstring("no input 'a'"));
  CHECK_THROWS_WITH(interfaceAfter({.dimensions = {{"K", "2"}}}), ContainsSubstring("no dimension 'K'"));
  CHECK_THROWS_WITH(interfaceAfter({.dimensions = {{"N", "-2"}}}), ContainsSubstring("cannot be '-2'"));
  CHECK_THROWS_WITH(interfaceAfter({.inputShapes = {{"x", {2, 3}}}, .dimensions = {{"N", "5"}}}),
                    ContainsSubstring("both 5 and 2"));
  CHECK_THROWS_WITH(interfaceAfter({.outputs = {"flot"}}), ContainsSubstring("did you mean 'flat'"));
}

TEST_CASE("float16 is cast to only at the borders") {
  CHECK(typesAfterHalving(R"(g (float[1,2] x) => (float[1,4] y) <float[2,2] w = {1,2,3,4}, float[2] twice = {1,2}> {
          a = MatMul(x, w)  b = Tanh(a)  y = Resize(b, , twice) })") ==
        "Cast MatMul:float16 Tanh:float16 Resize:float16 Cast ");
}

TEST_CASE("float16 reaches into branches") {
  CHECK(typesAfterHalving(R"(g (bool c, float[2] x) => (float[2] y) { t = Sin(x)
          y = If(c) <then_branch = a () => (float[2] p) { p = Neg(t) }, else_branch = b () => (float[2] q) { q = Abs(t) }> })") ==
        "Cast Sin:float16 If:bool Neg:float16 Cast Abs:float16 Cast ");
}

TEST_CASE("what float16 cannot hold stays float") {
  CHECK(typesAfterHalving("g (float[2] x) => (float[2] y) <float big = {1e6}> { y = Mul(x, big) }") == "Mul:float ");
  CHECK(typesAfterHalving(R"(g (float[4] x) => (float[1] y) <float two = {2}, float tiny = {0.001}> {
          s = Pow(x, two)  m = ReduceMean(s)  e = Add(m, tiny)  y = Sqrt(e) })") ==
        "Pow:float ReduceMean:float Add:float Sqrt:float ");
  CHECK(typesAfterHalving(
            R"(g (float[N] x) => (float[1] y) <float k = {3}> { s = Shape(x)  f = Cast<to = 1>(s)  y = Div(f, k) })") ==
        "Shape:float Cast Div:float ");
}

TEST_CASE("a mask stays float up to its Softmax") {
  CHECK(typesAfterHalving(R"(g (float[2,3] x, bool[3] c) => (float[2,3] y)
          <float zero = {0}, float low = {-3.4e38}, int64[1] axis = {0}> {
          m = Where(c, zero, low)  u = Unsqueeze(m, axis)  s = Add(x, u)  p = Softmax(s)  y = Neg(p) })") ==
        "Where:bool Unsqueeze:float Add:float Softmax:float Cast Neg:float16 Cast ");
  CHECK(typesAfterHalving(
            "g (float[2,3] x, float[3] m) => (float[2,3] y) { t = Sin(x)  s = Add(t, m)  y = Softmax(s) }") ==
        "Cast Sin:float16 Cast Add:float Softmax:float ");
}

TEST_CASE("an image before a rectifier and a pool is no mask") {
  CHECK(typesAfterHalving(R"(g (float[1,2,4] x) => (float[1,2,2] y) <float[2,1] b = {1,2}> {
          r = Relu(x)  p = MaxPool<kernel_shape = [2], strides = [2]>(r)  a = Add(p, b)  y = Softmax(a) })") ==
        "Cast Relu:float16 MaxPool:float16 Add:float16 Softmax:float16 Cast ");
}

TEST_CASE("masks stay float when they are joined or scaled first") {
  CHECK(typesAfterHalving(R"(g (float[2,4] x, float[2] past, float[2] now) => (float[2,4] y) <float k = {0.5}> {
          m = Concat<axis = 0>(past, now)  s = Add(x, m)  h = Mul(s, k)  y = Softmax(h) })") ==
        "Concat:float Add:float Mul:float Softmax:float ");
}

TEST_CASE("a rotary table's phases and tiny divisors stay float") {
  CHECK(typesAfterHalving(R"(g (int64[3,1] p) => (float[3,2] y) <float[1,2] rates = {1, 0.01}> {
          f = Cast<to = 1>(p)  a = MatMul(f, rates)  c = Cos(a)  y = Neg(c) })") ==
        "Cast MatMul:float Cos:float Cast Neg:float16 Cast ");
  CHECK(typesAfterHalving("g (float[2] x) => (float[2] y) <float[2] e = {1e-10, 3e-10}> { y = Add(x, e) }") ==
        "Add:float ");
  CHECK(typesAfterHalving(R"(g (float[1,2,3] x) => (float[1,2,3] y) <float[2] one = {1,1}, float[2] v = {1e-9, 1}> {
          y = BatchNormalization<epsilon = 1e-12>(x, one, one, one, v) })") == "BatchNormalization:float ");
}

TEST_CASE("what has no float16 kernel or decides a jump stays float") {
  CHECK(typesAfterHalving(R"(g (float[3] x, float[2] u) => (float[3] y) <int64[2] i = {1,1}> {
          y = ScatterElements<reduction = "add">(x, i, u) })") == "ScatterElements:float ");
  CHECK(typesAfterHalving("g (float[9] x) => (float[9] y) <float k = {255}> { m = Mul(x, k)  y = Floor(m) }") ==
        "Mul:float Floor:float ");
}

TEST_CASE("kept nodes and tensors stay float") {
  const std::string text = R"(g (float[2] x) => (float[2] y) <float[2] w = {1,2}> {
    a = Sin(x)  [middle] b = Cos(a)  y = Mul(b, w) })";
  CHECK(typesAfterHalving(text, {"middle"}) == "Cast Sin:float16 Cast Cos:float Cast Mul:float16 Cast ");
  CHECK(typesAfterHalving(text, {"b"}) == typesAfterHalving(text, {"middle"}));
  CHECK(typesAfterHalving(text, {"w"}) == "Cast Sin:float16 Cast Cos:float16 Mul:float16 Cast ");
}

}  // namespace onnxfold::test
