#include "io/onnx/onnx_library.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/infer/infer.h"
#include "io/onnx/model_info.h"
#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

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

TEST_CASE("converting the opset keeps weights, interface and metadata") {
  const Model model = matMulModel(11, "y = Squeeze<axes = [1]>(m)");
  const Model converted = convertOpset(model, 21);
  CHECK((converted.opset() == 21 && converted.irVersion == 10));
  CHECK(lastNode(converted).constantInput(1)->toInts() == Ints{1});
  CHECK(converted.graph->initializers().at(0)->constant()->identity() ==
        model.graph->initializers().at(0)->constant()->identity());
  CHECK(readModelInfo(converted) == readModelInfo(model));
  CHECK_THAT(printModel(converted, true), ContainsSubstring("(float[N,1,64] x) => (float[N,64] y)"));
  CHECK_THAT(errorOf([] { convertOpset(matMulModel(14, "y = HardSwish(m)"), 13); }),
             ContainsSubstring("3: ONNX cannot convert"));
}

TEST_CASE("the converter goes by proved shapes, not by stale ones") {
  const auto nodesAfter = [](const char* axis) {
    const Model model =
        parseModel(cat(R"(<ir_version: 7, opset_import: ["" : 12]> g (float[2,3,4] x) => (float[2,3,4] y))",
                       "<float[2,12] t> { t = Relu(x)  y = Softmax<axis = ", axis, ">(t) }"));
    return convertOpset(model, 13).graph->nodeCount();
  };
  CHECK(nodesAfter("2") == 2);
  // Over two axes it needs a Flatten before it and a Reshape after it.
  CHECK(nodesAfter("1") > 3);
}

TEST_CASE("below opset 13 Softmax and its kin keep their meaning, or are refused") {
  const std::string op = GENERATE("Softmax", "LogSoftmax", "Hardmax");
  const auto converted = [&](const std::string& type, const std::string& attributes, int opset) {
    return convertOpset(modelOf(cat("g (", type, " x) => (", type, " y) { y = ", op, attributes, "(x) }")), opset);
  };
  const auto axisAfter = [&](const std::string& type, const std::string& attributes, int opset) {
    const Model model = converted(type, attributes, opset);
    CHECK((model.opsets.size() == 2 && lastNode(model).op() == findOp("", op)));
    return lastNode(model).attributes().getInt("axis");
  };
  CHECK(axisAfter("float[2,3,4]", "", 12) == 2);
  CHECK(axisAfter("float[N,3,1,1]", "<axis = -3>", 9) == 1);
  for (const char* type : {"float[2,3,4]", "float[2,3,W]"}) {
    CHECK_THAT(errorOf([&] { converted(type, "<axis = 1>", 12); }),
               StartsWith(cat("3: ", op, " 'y' cannot be converted")) && ContainsSubstring("along axis 1 alone"));
  }
}

TEST_CASE("a Softmax is held to that in bodies and functions, and where its rank is unknown") {
  const auto error = [](const std::string& nodes) {
    const Model model = parseModel(R"(<ir_version: 8, opset_import: ["" : 13, "local" : 1]>
        g (float[2,3,4] x) => (float[2,3,4] y) )" +
                                   nodes);
    return errorOf([&] { convertOpset(model, 11); });
  };
  for (
      const char* nodes :
      {R"({ y = Scan(x) <num_scan_inputs = 1, body = b (float[3,4] a) => (float[3,4] b) { b = Softmax<axis = 0>(a) }> })",
       R"({ y = local.F(x) } <domain: "local", opset_import: ["" : 13]> F (a) => (b) { b = Softmax<axis = 1>(a) })",
       "{ f = local.Custom(x)  y = Softmax<axis = 1>(f) }"})
    CHECK_THAT(error(nodes), StartsWith("3: Softmax") && ContainsSubstring("alone"));
  CHECK(error("{ f = local.Custom(x)  y = Softmax(f) }") == "no error");
}

TEST_CASE("a Softmax keeps the Flatten before it and the Reshape after it") {
  const Model model = parseModel(R"(<ir_version: 7, opset_import: ["" : 13]> g (float[2,3,4] x) => (float[4,6] y)
      <int64[2] s = {4, 6}> { f = Flatten(x)  p = Softmax(f)  y = Reshape(p, s) })");
  const Model converted = convertOpset(model, 11);
  Strings types;
  for (const Node* node : converted.graph->nodes()) types.emplace_back(node->type());
  CHECK(types == Strings{"Flatten", "Softmax", "Reshape"});
}

TEST_CASE("a Hardmax over several axes stays one above opset 12") {
  const Model converted = convertOpset(
      parseModel(
          R"(<ir_version: 6, opset_import: ["" : 11]> g (float[2,3,4] x) => (float[2,3,4] y) { y = Hardmax(x) })"),
      13);
  CHECK(lastNode(converted).input(0).producer()->input(0).producerIf(Op::Flatten) != nullptr);
}

TEST_CASE("a Softmax over several axes still takes an empty tensor above opset 13") {
  const Model converted = convertOpset(
      parseModel(
          R"(<ir_version: 6, opset_import: ["" : 11]> g (float[N,3,W] x) => (float[N,3,W] y) { y = Softmax(x) })"),
      18);
  CHECK(lastNode(converted).attributes().getInt("allowzero") == 1);
}

TEST_CASE("the newest IR version and opset are valid") {
  const Model model = convertOpset(matMulModel(13, "y = Flatten(m)"), kNewestOpset);
  CHECK(model.irVersion == 14);
  CHECK(checkWithOnnx(model, true).empty());
}

TEST_CASE("ONNX Runtime's operators in the default domain are valid, and reach the standard ones") {
  const Model model =
      parseModel(R"(<ir_version: 7, opset_import: ["" : 14]> g (float[N,4] x, float[4] s) => (float[N,4] y) {
      n = SimplifiedLayerNormalization<epsilon = 0.1>(x, s)  y = LayerNormalization(n, s) })");
  CHECK(checkWithOnnx(model, true).empty());
  const Model newer = convertOpset(model, 18);
  CHECK(lastNode(newer).is(Op::LayerNormalization));
  CHECK_THAT(errorOf([&] { convertOpset(newer, 14); }), StartsWith("3: "));
}

TEST_CASE("the converter gets a declared shape where it can do nothing without") {
  const Model model = parseModel(R"(<ir_version: 4, opset_import: ["" : 6]>
      g (float[2,3] x, int64[2] s, float[3] b) => (float[2,3] y) <float[2,3] t> {
        t = Reshape(x, s)  y = Add<broadcast = 1>(t, b) })");
  CHECK(lastNode(convertOpset(model, 13)).attributes().all().empty());
}

TEST_CASE("ONNX's inference takes -1 for an unknown size") {
  CHECK(checkWithOnnx(modelOf("g (float[-1,4] x, float[3,4] b) => (float[-1,4] y) { y = Add(x, b) }"), true).empty());
  CHECK(checkWithOnnx(modelOf("g (float[-1] x) => (float[-1] y) { y = Concat<axis = 0>(x, x) }"), true).empty());
}

TEST_CASE("an old Resize rounds as before") {
  const auto rounding = [](const std::string& scales) {
    const Model model = parseModel(cat(R"(<ir_version: 5, opset_import: ["" : 10]> g (float[5,5] x) => (float[?,?] y))",
                                       "<float[2] s = {", scales, "}> { y = Resize(x, s) }"));
    return lastNode(convertOpset(model, 18)).attributes().getString("nearest_mode", "");
  };
  CHECK(rounding("1, 2.5") == "floor");
  CHECK(rounding("1, 0.6") == "ceil");
  CHECK_THAT(errorOf([&] { rounding("2.5, 0.6"); }), ContainsSubstring("both shrinks and grows"));
}

TEST_CASE("converting the opset reaches into functions") {
  const Model model = modelOf(R"(g (float[2] x) => (float[2] y) { y = local.F(x) }
      <domain: "local", opset_import: ["" : 18]> F (a) => (b) { b = Identity(a) })");
  CHECK(lastNode(convertOpset(model, 21)).opset() == 21);
  CHECK(lastNode(convertOpset(model, 21)).is(Op::Identity));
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
