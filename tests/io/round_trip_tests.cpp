#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "io/onnx/model_info.h"
#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string loadedAndSaved(const std::string& bytes) {
  const Folder folder;
  LoadedModel loaded = loadModel(folder.write("in.onnx", bytes));
  saveModel(loaded.model, folder / "out.onnx");
  CHECK(savedSize(loaded.model) == fs::file_size(folder / "out.onnx"));
  return readFile(folder / "out.onnx");
}

const Tensor& weightOf(const Model& model) { return *model.graph->initializers().at(0)->initializer(); }

/// Every kind of field that the IR does not model, in the order in which protobuf writes them.
std::string annotatedModel() {
  const std::string unknown = field(999, "from a later ONNX");
  const std::string tensor =
      tensorHead(ElementType::Float, {2}) + field(8, "t") + field(9, noise(8)) + field(12, "doc");
  const std::string sparse = field(1, tensorHead(ElementType::Float, {1}) + field(8, "s") + field(9, noise(4))) +
                             field(2, tensorHead(ElementType::Int64, {1}) + field(9, std::string(8, '\0'))) +
                             number(3, 2);
  const std::string attributes = field(5, field(1, "t") + field(5, tensor) + field(13, "doc") + number(20, 4)) +
                                 field(5, field(1, "none") + number(20, 7) + unknown) +
                                 field(5, field(1, "type") + field(14, field(1, number(1, 7))) + number(20, 13)) +
                                 field(5, field(1, "sparse") + number(20, 11) + field(22, sparse));
  const std::string custom = field(1, "x") + field(1, "") + field(1, "w") + field(1, "s") + field(2, "") +
                             field(2, "m") + field(3, "n") + field(4, "Plugin") + attributes + field(6, "doc") +
                             field(7, "custom") + entry(9, "k", "v") + unknown;
  const std::string call = field(1, "m") + field(2, "y") + field(4, "F") + field(7, "custom") + field(8, "overload");
  const std::string weight = tensorHead(ElementType::Float, {2000}) + field(8, "w") + field(9, noise(8000));
  const std::string graph = field(1, custom) + field(1, call) + field(2, "g") + field(5, weight) + field(10, "doc") +
                            field(11, floatVector("x", -1) + field(3, "doc")) + field(11, floatVector("unused", 1)) +
                            field(12, floatVector("y", 2) + entry(4, "k", "v")) + field(13, floatVector("m", 2)) +
                            field(14, field(1, "m") + entry(2, "SCALE_TENSOR", "w")) + field(15, sparse) +
                            entry(16, "k", "v") + unknown;
  const std::string opset = field(1, "") + number(2, 18);
  const std::string body = field(1, "a") + field(2, "b") + field(4, "Elu") +
                           field(5, field(1, "alpha") + number(20, 1) + field(21, "slope"));
  const std::string function = field(1, "F") + field(4, "a") + field(5, "b") + field(6, "slope") + field(7, body) +
                               field(8, "doc") + field(9, opset) + field(10, "custom") +
                               field(11, field(1, "n") + number(3, 5) + number(20, 2)) +
                               field(12, floatVector("b", 2)) + field(13, "overload") + entry(14, "k", "v");
  return number(1, 10) + field(2, "producer") + field(3, "1.0") + field(4, "org") + number(5, 7) + field(6, "doc") +
         field(7, graph) + field(8, opset) + field(8, field(1, "custom") + number(2, 3)) + entry(14, "key", "value") +
         field(25, function) + unknown;
}

}  // namespace

TEST_CASE("load then save gives the same bytes") { CHECK(loadedAndSaved(annotatedModel()) == annotatedModel()); }

TEST_CASE("a model in memory loads and serializes to the same bytes") {
  Model annotated = modelFromBytes(annotatedModel());
  CHECK(serializeModel(annotated) == annotatedModel());

  const std::string bytes = modelWithWeight(tensorHead(ElementType::Float, {5000}) + field(9, noise(20'000)));
  LoadedModel loaded = loadModel(ModelSource{"model", bytes});
  CHECK(serializeModel(loaded.model) == loadedAndSaved(bytes));
  CHECK(loaded.file().empty());
  // Its weights are not copied.
  const auto* weight = reinterpret_cast<const char*>(weightOf(loaded.model).bytes().data());
  CHECK((weight > bytes.data() && weight < bytes.data() + bytes.size()));
}

TEST_CASE("a model in memory has no external data") {
  const Folder folder;
  Model model = modelFromBytes(modelWithWeight(tensorHead(ElementType::Float, {5000}) + field(9, noise(20'000))));
  saveModel(model, folder / "m.onnx", {.externalData = ExternalData::Always});
  const std::string bytes = readFile(folder / "m.onnx");
  CHECK_THAT(errorOf([&] { loadModel(ModelSource{folder / "m.onnx", bytes}); }),
             ContainsSubstring("only a model in a file"));
}

TEST_CASE("a model's information can be read") {
  CHECK(readModelInfo(modelFromBytes(annotatedModel())) == ModelInfo{"producer", "1.0", {{"key", "value"}}});
}

TEST_CASE("every element type keeps its bytes in each form") {
  const Folder folder;
  for (int type = 1; type <= static_cast<int>(ElementType::Float6E3M2); ++type) {
    const ElementType element = elementTypeFrom(type);
    if (element == ElementType::String) continue;
    for (const int64_t count : {0, 4, 20000}) {
      std::string bytes = noise(storageBytes(element, count), type);
      // Text has no way to spell a NaN's payload.
      for (char& byte : bytes) byte &= element == ElementType::Bool ? 1 : 0xbf;
      Model model = modelFromBytes(modelWithWeight(tensorHead(element, {count}) + field(9, bytes)));
      saveModel(model, folder / "embedded.onnx");
      saveModel(model, folder / "external.onnx", {.externalData = ExternalData::Always});
      saveModel(model, folder / "text.onnxtxt");
      for (const char* name : {"embedded.onnx", "external.onnx", "text.onnxtxt"}) {
        CAPTURE(typeName(element), count, name);
        const Tensor weight = weightOf(loadModel(folder / name).model);
        CHECK((weight.type() == element && weight.shape() == Shape{count} && bytesOf(weight) == bytes));
      }
    }
  }
}

TEST_CASE("typed fields give the same tensor as raw data") {
  const auto read = [](ElementType type, const Shape& shape, const std::string& data) {
    return bytesOf(weightOf(modelFromBytes(modelWithWeight(tensorHead(type, shape) + data))));
  };
  CHECK(read(ElementType::Int8, {2}, number(5, -2) + number(5, 3)) == "\xfe\x03");
  CHECK(read(ElementType::Float16, {1}, number(5, 0x3c01)) == "\x01\x3c");
  CHECK(read(ElementType::Int4, {3}, number(5, 0x21) + number(5, 3)) == "\x21\x03");
  CHECK(read(ElementType::Float6E2M3, {3}, number(5, 0x01) + number(5, 0x3e) + number(5, 0x23)) == "\x81\x3f\x02");
  CHECK(read(ElementType::UInt32, {1}, number(11, 0x04030201)) == "\x01\x02\x03\x04");
  CHECK(read(ElementType::Bool, {1}, number(5, 7)) == "\x01");
  CHECK(read(ElementType::Float, {2000}, field(4, noise(8000))) == noise(8000));
  CHECK(read(ElementType::Double, {1000}, field(10, noise(8000))) == noise(8000));
  CHECK(read(ElementType::Float, {4000}, field(4, noise(8000)) + field(4, noise(8000, 1))) ==
        noise(8000) + noise(8000, 1));
}

TEST_CASE("a sparse initializer reads as a dense one") {
  const Tensor indices = Tensor::of<int64_t>({2, 2}, {0, 1, 1, 2});
  const std::string values = tensorHead(ElementType::Int8, {2}) + field(8, "w") + field(9, "\5\6");
  const std::string sparse =
      field(1, values) + field(2, tensorHead(ElementType::Int64, {2, 2}) + field(9, bytesOf(indices))) + number(3, 2);
  const auto load = [&](int64_t columns) {
    return modelFromBytes(modelAround(field(15, sparse + number(3, columns))));
  };
  CHECK(weightOf(load(3)).toInts() == Ints{0, 5, 0, 0, 0, 6});
  CHECK_THAT(errorOf([&] { load(2); }), ContainsSubstring("index 2 lies outside"));
}

TEST_CASE("printed text parses to the same model") {
  const std::string text = R"(<ir_version: 10, opset_import: ["" : 18, "local" : 1], doc_string: "a \"b\" \\">
"a graph" (float["a*b",?,N] "x:0", seq(int64[]) s, optional(float) o, map(int64, float[1]) m) => (float[] y)
  <string[2] words = {"", "é"},
   float[3] "float" = {0.1, -inf, 1e+30},
   bool c = {1}> {
  ["a node"] "", t = local.F:two<f = 1.0, fs = [0.5], none: ints = [], s = "x", v = double {0.1}>("x:0", "", "float")
  y = If<then_branch = a () => (float[] u) {
    u = Neg(t)
  }, else_branch = b () => (float[] u) {
    u = Optional<type: type_proto = float[1]>()
  }>(c)
}

<domain: "local", overload: "two", opset_import: ["" : 18]>
F <f, n = 2> (a, b, c) => (d, e) {
  d = Elu<alpha: float = @f>(a)
  e = Neg(c)
}
)";
  CHECK(printModel(parseModel(text)) == text);
  CHECK(printModel(parseModel("\xef\xbb\xbf" + join(split(text, '\n'), "\r\n"))) == text);
}

TEST_CASE("abbreviated text leaves out large weights") {
  const Model model = modelFromBytes(modelWithWeight(tensorHead(ElementType::Float, {100}) + field(9, noise(400))));
  CHECK_THAT(printModel(model, true), ContainsSubstring("float[100] w = {...}"));
}

TEST_CASE("nodes out of order are sorted, through subgraphs too") {
  const Model model = modelOf(R"(g (bool c) => (bool y) {
    y = If<then_branch = a () => (bool u) { u = Not(late) }, else_branch = b () => (bool late) {}>(c)
    late = Not(early)
    early = Not(c) })");
  Strings order;
  for (const Node* node : model.graph->nodes()) order.push_back(node->label());
  CHECK(order == Strings{"early", "late", "y"});
  CHECK_THAT(printModel(model), ContainsSubstring("late_copy = Identity(late)"));
}

TEST_CASE("an initializer that is an input is a constant only below IR version 4") {
  const std::string rest =
      R"(, opset_import: ["ai.onnx" : 8]> g (float[1] w = {1}, float[1] x) => (float[1] y) { y = Add(x, w) })";
  const Model old = parseModel("<ir_version: 3" + rest), recent = parseModel("<ir_version: 4" + rest);
  CHECK(old.graph->inputs().size() == 1);
  CHECK(old.graph->initializers().at(0)->constant() != nullptr);
  CHECK_THAT(printModel(old), ContainsSubstring("(float[1] x, float[1] w)"));
  CHECK(recent.graph->inputs().size() == 2);
  CHECK(recent.graph->initializers().at(0)->constant() == nullptr);
}

TEST_CASE("unknown sizes are not taken for equal") {
  const Model model = modelOf(R"(g (float[-1,-1,"?","?",N,N] x) => (float[] x) {})");
  const Dims& shape = *model.graph->inputs().at(0)->shape();
  CHECK((!shape[0].isConstant() && shape[0] != shape[1] && shape[2] != shape[3] && shape[4] == shape[5]));
}

TEST_CASE("value_info is written only while it is true") {
  const Model model = modelOf("g (float[N] x) => (float[N] y) <float[3] t> { t = Neg(x) y = Neg(t) }");
  Facts& facts = model.graph->nodes().at(0)->output().facts();
  const auto isWritten = [&](const Dims& shape) {
    facts = Facts::tensor(ElementType::Float, shape);
    return printModel(model).find("float[3] t") != std::string::npos;
  };
  CHECK(isWritten({3}));
  CHECK(isWritten({Dim::fresh()}));
  CHECK_FALSE(isWritten({4}));
  CHECK_FALSE(isWritten({3, 1}));
  CHECK_FALSE(isWritten({Dim::symbol("N")}));
}

}  // namespace onnxfold::test
