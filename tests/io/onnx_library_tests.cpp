#include "io/onnx/onnx_library.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/infer/infer.h"
#include "io/onnx/model_info.h"
#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

const Node& lastNode(const Model& model) { return *model.graph->nodes().back(); }

/// Its weight is too large for ONNX to be shown.
Model matMulModel(int opset, const std::string& tail) {
  Model model =
      parseModel(cat(R"(<ir_version: 6, opset_import: ["" : )", opset, R"(], producer_name: "p">)",
                     "g (float[N,1,64] x, float[64,64] w) => (float[N,64] y) { m = MatMul(x, w) ", tail, "}"));
  model.graph->freeze(*model.graph->inputs().at(1), Tensor::filled(ElementType::Float, {64, 64}, 2));
  return model;
}

}  // namespace

TEST_CASE("ONNX's checker reports each fault with its node") {
  CHECK(checkWithOnnx(matMulModel(11, "y = Squeeze<axes = [1]>(m)"), true).empty());
  const auto nodesAtFault = [](const std::string& body, bool inferShapes) {
    Strings nodes;
    const Model model = modelOf("g (float[2] a, float[3] b) => (float[2] y) {" + body + "}");
    for (const OnnxFinding& finding : checkWithOnnx(model, inferShapes)) nodes.push_back(finding.node);
    return nodes;
  };
  CHECK(nodesAtFault("t = Relu<what = 1>(a) [second] y = Add(t)", false) == Strings{"t", "second"});
  CHECK(nodesAtFault("t = Add(a, b) y = Relu(t)", false).empty());
  CHECK(nodesAtFault("t = Add(a, b) y = Relu(t)", true) == Strings{"t"});
}

TEST_CASE("ONNX Runtime's operators in the default domain are valid") {
  const Model model =
      parseModel(R"(<ir_version: 7, opset_import: ["" : 14]> g (float[N,4] x, float[4] s) => (float[N,4] y) {
      n = SimplifiedLayerNormalization<epsilon = 0.1>(x, s)  y = LayerNormalization(n, s) })");
  CHECK(checkWithOnnx(model, true).empty());
}

TEST_CASE("ONNX's inference takes -1 for an unknown size") {
  CHECK(checkWithOnnx(modelOf("g (float[-1,4] x, float[3,4] b) => (float[-1,4] y) { y = Add(x, b) }"), true).empty());
  CHECK(checkWithOnnx(modelOf("g (float[-1] x) => (float[-1] y) { y = Concat<axis = 0>(x, x) }"), true).empty());
}

TEST_CASE("an operator's function body has the defaults of its attributes") {
  const Model elu = modelOf("g (float[2] x) => (float[2] y) { y = Elu(x) }");
  const std::unique_ptr<Graph> body = onnxSchemas().functionBody(lastNode(elu));
  REQUIRE(body != nullptr);
  CHECK(body->nodes().at(0)->attributes().getFloat("value_float", 0) == 1);

  const Model norm =
      modelOf(R"(g (float[2,3] x, float[3] s) => (float[] y, float[] d) { y, "", d = LayerNormalization(x, s) })");
  const std::unique_ptr<Graph> partial = onnxSchemas().functionBody(lastNode(norm));
  REQUIRE(partial != nullptr);
  CHECK((partial->inputs().size() == 2 && partial->outputs().size() == 3));
  CHECK(onnxSchemas().functionBody(lastNode(modelOf("g (float x) => (float y) { y = Sin(x) }"))) == nullptr);
}

TEST_CASE("ONNX's inference is not asked about a list of sizes that no rank allows") {
  const auto inferred = [](const char* length) {
    const Model model = modelOf(cat("g (float[1,4,4] x, int64[", length, "] image, int64[?] block) => (float[] y) {",
                                    "y = Col2Im(x, image, block) }"));
    return onnxSchemas().inferOutputs(lastNode(model));
  };
  CHECK(inferred("2").at(0).rank() == 4);
  CHECK(inferred("1000000000000").empty());
}

TEST_CASE("ONNX's inference keeps our symbols") {
  const Model model = modelOf("g (float[N,3,3] x) => (float[] y) { y = Det(x) }");
  CHECK(describe(onnxSchemas().inferOutputs(lastNode(model)).at(0)) == "float[N]");
  CHECK(onnxSchemas().inferOutputs(lastNode(modelOf("g (float[3] x) => (float[] y) { y = Det(x) }"))).empty());
  const Model optional = modelOf("g () => (y) { y = Optional<type: type_proto = seq(int64[2])>() }");
  const Facts type = onnxSchemas().typeAttribute(*lastNode(optional).attributes().find("type"));
  CHECK((type.kind == ValueKind::Sequence && type.type == ElementType::Int64));
}

TEST_CASE("a branch that cannot run loses its declared shape") {
  Model model = modelOf(R"(g (bool c, float[1,2,9] x, float[4,2,3] w) => (float[?,?,?] y) {
      y = If<then_branch = a () => (float[1,4,7] u) { u = Conv(x, w) },
             else_branch = b () => (float[1,4,7] v) { v = Conv(w, x) }>(c) })");
  CHECK(!checkWithOnnx(model, true).empty());
  inferFacts(model, &onnxSchemas());
  CHECK(checkWithOnnx(model, true).empty());
}

}  // namespace onnxfold::test
