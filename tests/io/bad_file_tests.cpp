#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/ir/call_graph.h"
#include "io/onnx/load.h"
#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using namespace std::string_literals;

struct Refusal {
  std::string contents;
  int status;
  std::string cause;
};

void checkRefusals(const Folder& folder, const std::string& name, const std::vector<Refusal>& refusals) {
  for (const Refusal& refusal : refusals) {
    const fs::path path = folder.write(name, refusal.contents);
    CHECK_THAT(errorOf([&] { loadModel(path); }),
               StartsWith(cat(refusal.status, ": ", path.string())) && ContainsSubstring(refusal.cause));
  }
}

std::string repeated(const std::string& text, int times) {
  std::string out;
  while (times-- > 0) out += text;
  return out;
}

std::string nestedGraphs(int depth) {
  std::string graph;
  while (depth-- > 0) graph = field(1, field(4, "Holder") + field(5, field(1, "g") + field(6, graph)));
  return modelAround(graph);
}

std::string external(const std::string& location, const std::string& more = "") {
  return modelWithWeight(tensorHead(ElementType::UInt8, {4}) + entry(13, "location", location) + more + number(14, 1));
}

std::string weightIn(const fs::path& model) {
  return bytesOf(*loadModel(model).model.graph->initializers().at(0)->constant());
}

/// A chain of functions, each of which calls the next one `calls` times.
std::string chain(int length, int calls, const std::string& last) {
  std::string text = "g (float x) => (float y) { y = local.f0(x) }";
  for (int i = 0; i < length; ++i) {
    const std::string callee = i + 1 < length ? cat("local.f", i + 1) : last;
    text += cat(R"(<domain: "local"> f)", i, " (v0) => (v", calls, ") {");
    for (int call = 0; call < calls; ++call) text += cat(" v", call + 1, " = ", callee, "(v", call, ")");
    text += "}";
  }
  return text;
}

const std::string kPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 4\n";

}  // namespace

TEST_CASE("a file that is no model is named for what it is") {
  const Folder folder;
  checkRefusals(folder, "model.onnx",
                {{"", 2, "empty"},
                 {kPointer, 2, "Git LFS"},
                 {"\n<!DOCTYPE HTML><html>", 2, "HTML"},
                 {"PK\3\4model.onnx", 2, "zip"},
                 {"PK\3\4archive/data.pkl", 2, "PyTorch"},
                 {"PK\3\4archive/data/0" + noise(4000) + "archive/data.pkl", 2, "PyTorch"},
                 {"PK\3\4config.json" + noise(4000) + "model.weights.h5", 2, "Keras"},
                 {"<!-- proxy --><html>", 2, "HTML"},
                 {"BZh91AY", 2, "archive"},
                 {"model.onnx" + std::string(247, '\0') + "ustar  \0"s, 2, "tar archive"},
                 {"\x1c\0\0\0TFL3"s, 2, "TFLite"},
                 {"\x14\0\0\0ORTM"s, 2, "ORT format"},
                 {"\x40\0\0\0\0\0\0\0{\"a\""s, 2, "safetensors"},
                 {R"({"error": 404})", 2, "JSON"},
                 {"Not found", 2, "not an ONNX model"},
                 {number(1, 8), 2, "no graph"}});
  CHECK_THAT(errorOf([&] { loadModel(folder / "missing.onnx"); }), ContainsSubstring("missing.onnx: cannot be read"));
  CHECK_THAT(errorOf([&] { loadModel(folder / "."); }), ContainsSubstring("is a folder"));
}

TEST_CASE("a producer's name is no signature") {
  const std::string model = modelWithWeight(tensorHead(ElementType::Float, {4}) + field(9, noise(16)));
  for (const char* producer : {"ORTModule", "TFL3 converter"})
    CHECK(errorOf([&] { modelFromBytes(number(1, 8) + field(2, producer) + model); }) == "no error");
}

TEST_CASE("a model that is cut off anywhere is refused") {
  const std::string whole = modelWithWeight(tensorHead(ElementType::Float, {4}) + field(9, noise(16)));
  for (size_t size = 1; size < whole.size(); ++size) {
    CHECK_THAT(errorOf([&] { modelFromBytes(whole.substr(0, size)); }), ContainsSubstring("cut off"));
  }
}

TEST_CASE("sizes are checked before they are used") {
  const auto weight = [](ElementType type, const Shape& shape, const std::string& data) {
    return modelWithWeight(tensorHead(type, shape) + data);
  };
  const ElementType real = ElementType::Float;
  checkRefusals(Folder(), "model.onnx",
                {{weight(real, {4}, field(9, noise(15))), 2, "tensor 'w': it has 15 bytes"},
                 {weight(real, {4}, field(9, noise(9000))), 2, "it has 9000 bytes"},
                 {weight(real, {1LL << 40}, field(4, noise(4))), 2, "it has 1 values"},
                 {weight(ElementType::Int32, {2000}, field(4, noise(8000))), 2, "it has 0 values"},
                 {weight(ElementType::String, {2}, field(6, "a")), 2, "it has 1 values"},
                 {weight(real, {-2, -2}, field(9, noise(16))), 2, "negative"},
                 {weight(real, {(1LL << 62) + 1, 4}, field(9, noise(16))), 2, "overflow"},
                 {weight(real, Shape(33, 1), field(9, noise(4))), 3, "rank"},
                 {weight(static_cast<ElementType>(999), {1}, ""), 2, "999"},
                 {nestedGraphs(65), 3, "nested deeper"}});
  CHECK(allNodes(*modelFromBytes(nestedGraphs(64)).graph).size() == 64);
}

TEST_CASE("an invalid graph is refused") {
  const auto text = [](const std::string& rest) {
    return R"(<ir_version: 8, opset_import: ["" : 18, "local" : 1]>)" + rest;
  };
  const auto body = [&](const std::string& nodes) { return text("g (float x) => (float y) {" + nodes + "}"); };
  checkRefusals(Folder(), "model.onnxtxt",
                {{body("y = Neg(t) t = Neg(y)"), 2, "cycle"},
                 {body("y = Neg(ghost)"), 2, "Neg 'y': value 'ghost' is used but never defined"},
                 {body("t = Neg(x)"), 2, "output 'y'"},
                 {body("y = Neg(x) y = Abs(x)"), 2, "'y' is defined twice"},
                 {body("y = Elu<alpha = 1.0, alpha = 2.0>(x)"), 2, "'alpha' is given twice"},
                 {body("y = Elu<alpha = 1e99>(x)"), 2, "literal: 1e99"},
                 {text("\ng (float x) => {"), 2, "line: 2"},
                 {body(repeated("y = If(x) <then_branch = g () => (float y) {", 50'000)), 3, "nested deeper"},
                 {text("g (" + repeated("seq(", 50'000)), 3, "nested deeper"},
                 {text(chain(2, 1, "local.f0")), 2, "recursive"},
                 {text(chain(70, 1, "Sin")), 3, "nested deeper"},
                 {text(chain(40, 2, "Sin")), 3, "expand to more"}});
}

TEST_CASE("graphs that are passed to functions count towards the limits") {
  const std::string header = R"(<ir_version: 10, opset_import: ["" : 18, "local" : 1]>)";
  const std::string function = R"( <domain: "local", opset_import: ["" : 18, "local" : 1]> )";
  const std::string twice = "If(c) <then_branch: graph = @b, else_branch: graph = @b>";
  const std::string once = "If(c) <then_branch: graph = @b>";
  const auto passing = [&](int levels, const std::string& use) {
    std::string text =
        cat(header, "g (bool c) => (bool y) { y = local.f", levels,
            "(c) <b: graph = k () => (bool r) { r = Not(c) }> }", function, "f0 <b> (c) => (y) { y = ", use, " }");
    for (int i = 1; i <= levels; ++i) {
      text += cat(function, "f", i, " <b> (c) => (y) { y = local.f", i - 1,
                  "(c) <b: graph = k () => (bool r) { r = ", use, " }> }");
    }
    return text;
  };
  // Four calls, and a tree of four levels of If with a Not in each leaf.
  CHECK(expandedNodeCount(parseModel(passing(3, twice))) == 4 + 15 + 16);
  const std::string recursive = cat(
      header, "g (bool c) => (bool y) { y = local.f(c) }", function,
      "f <b: graph = k () => (bool z) { t = Constant<value = bool {1}>()  z = local.f(t) }> (c) => (y) { y = ", twice,
      " }");
  const std::string deep = cat("If(c) <then_branch = n () => (bool s) { s = ", once, " }>");
  checkRefusals(Folder(), "model.onnxtxt",
                {{passing(30, twice), 3, "expand to more"},
                 {passing(40, deep), 3, "nested deeper"},
                 {recursive, 2, "recursive"}});
}

TEST_CASE("external data is checked, and stays inside the model's folder") {
  const Folder folder;
  const fs::path secret = folder.write("secret", "abcd");
  folder.write("model-2/secret", "abcd");
  folder.write("model/sub/w", "..wxyz");
  folder.write("model/pointer", kPointer);
  fs::create_symlink(secret, folder / "model/link");
  fs::create_symlink("../model-2", folder / "model/linked");
  checkRefusals(folder, "model/model.onnx",
                {{external("../secret"), 2, "outside"},
                 {external("sub/../../secret"), 2, "outside"},
                 {external("..\\secret"), 2, "outside"},
                 {external(secret.string()), 2, "absolute"},
                 {external("C:\\secret"), 2, "absolute"},
                 {external("link"), 2, "outside"},
                 {external("linked/secret"), 2, "outside"},
                 {external("linked/../secret"), 2, "outside"},
                 {external("missing"), 2, "'missing' cannot be read"},
                 {external("sub"), 2, "is a folder"},
                 {external("pointer"), 2, "Git LFS"},
                 {external("sub/w", entry(13, "offset", "3")), 2, "too short"},
                 {external("sub/w", entry(13, "offset", "-1")), 2, "offset"},
                 {external("sub/w", entry(13, "offset", "18446744073709551615")), 2, "offset"},
                 {external("sub/w", entry(13, "length", "5")), 2, "length"}});
  CHECK(weightIn(folder.write("model/model.onnx", external("sub\\w", entry(13, "offset", "2")))) == "wxyz");
}

TEST_CASE("a Hugging Face cache loads") {
  const Folder folder;
  folder.write("blobs/1", external("w.bin"));
  folder.write("blobs/2", "wxyz");
  fs::create_directories(folder / "snapshots/0");
  fs::create_symlink("../../blobs/1", folder / "snapshots/0/model.onnx");
  fs::create_symlink("../../blobs/2", folder / "snapshots/0/w.bin");
  CHECK(weightIn(folder / "snapshots/0/model.onnx") == "wxyz");
}

TEST_CASE("a Hugging Face cache with a shared store loads, though it lies in a hidden folder") {
  const Folder folder;
  const fs::path hub = folder / ".cache/hub", snapshot = hub / "models--m/snapshots/0";
  folder.write(".cache/hub/blobs/aa/1", external("w.bin"));
  folder.write(".cache/hub/blobs/bb/2", "wxyz");
  folder.write(".cache/hub/models--m/blobs/3", "abcd");
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/aa/1", hub / "models--m/blobs/1");
  fs::create_symlink("../../blobs/bb/2", hub / "models--m/blobs/2");
  fs::create_symlink("../../blobs/1", snapshot / "model.onnx");
  fs::create_symlink("../../blobs/2", snapshot / "w.bin");
  CHECK_THAT(errorOf([&] { loadModel(snapshot / "model.onnx"); }), ContainsSubstring("outside"));
  folder.write(".cache/hub/blobs/.huggingface-shared-blobs", "1");
  CHECK(weightIn(snapshot / "model.onnx") == "wxyz");
  fs::remove(snapshot / "w.bin");
  fs::create_symlink("../../blobs/3", snapshot / "w.bin");
  CHECK(weightIn(snapshot / "model.onnx") == "abcd");
}

TEST_CASE("hidden files and folders are no weights") {
  const Folder folder;
  for (const char* name : {".env", ".keys/id", "sub/.netrc", ".m.onnxfold-tmp"}) folder.write(name, "abcd");
  folder.write("sub/w.bin", "wxyz");
  fs::create_symlink(".keys/id", folder / "link");
  fs::create_symlink(".keys", folder / "linked");
  fs::create_symlink("link", folder / "chain");
  std::vector<Refusal> refusals;
  for (const char* location : {".env", "./.env", ".keys/id", ".keys\\id", "sub/.netrc", "sub/../.env", ".missing",
                               ".m.onnxfold-tmp", "link", "linked/id", "chain"})
    refusals.push_back({external(location), 2, "hidden"});
  checkRefusals(folder, "model.onnx", refusals);
  CHECK(weightIn(folder.write("model.onnx", external("./sub/w.bin"))) == "wxyz");
  CHECK(weightIn(folder.write(".keys/model.onnx", external("id"))) == "abcd");
}

}  // namespace onnxfold::test
