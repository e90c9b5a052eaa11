#include <miniz.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "io/data/data_file.h"
#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

using Json = nlohmann::json;

/// An empty tensor stands for an array that cannot be read, such as a pickled one.
void writeNpz(const Workspace& space, const std::string& name, const std::map<std::string, Tensor>& arrays) {
  std::filesystem::remove(space.path(name));
  for (const auto& [key, tensor] : arrays) {
    if (tensor) writeNpy(space.path("entry.npy"), tensor);
    const std::string bytes = tensor ? space.read("entry.npy") : "a pickle";
    REQUIRE(mz_zip_add_mem_to_archive_file_in_place(space.path(name).c_str(), (key + ".npy").c_str(), bytes.data(),
                                                    bytes.size(), nullptr, 0, MZ_BEST_SPEED) == MZ_TRUE);
  }
}

void writeModel(const Workspace& space, const std::string& name, int irVersion, int opset, std::string_view graph) {
  space.write(name, cat("<ir_version: ", irVersion, R"(, opset_import: ["" : )", opset, "]> g ", graph));
}

}  // namespace

TEST_CASE("a backup computes the same after its model is optimized in place") {
  const Workspace space;
  space.writeGraph("source.onnxtxt",
                   cat("(float[1,100] x) => (float[1,1] y) <float c = {2}, float[100,1] w = {",
                       join(std::vector<std::string>(100, "0.5"), ", "), "}> { p = MatMul(x, w)  y = Mul(p, c) }"));
  space.expect(0, "onnxfold optimize source.onnxtxt -o m.onnx --passes remove-dead --external-data always");
  const std::string data = space.read("m.onnx.data");
  space.expect(0, "cp m.onnx backup.onnx && onnxfold optimize m.onnx -o m.onnx");
  CHECK(space.read("m.onnx.data") == data);
  CHECK(space.read("m.onnx.1.data") != data);
  space.expect(0, "onnxfold verify source.onnxtxt backup.onnx && onnxfold verify source.onnxtxt m.onnx");
}

TEST_CASE("neither a report nor an output of run replaces the weights of a model beside it") {
  const Workspace space;
  space.expect(
      0,
      "onnxfold example inception -o o.onnx && onnxfold optimize o.onnx -o a.onnx --no-verify --external-data always");
  // The new names are as long as the old one, so the model stays whole.
  space.expect(0, "sed 's/a.onnx.data/weight.json/g' a.onnx > b.onnx && cp a.onnx.data weight.json");
  space.expect(0, "sed 's/a.onnx.data/output_0.pb/g' a.onnx > c.onnx && cp a.onnx.data output_0.pb");
  CHECK(space.expect(2, "onnxfold check model.onnx --report weight.json").says("b.onnx"));
  CHECK(space.expect(2, "onnxfold run model.onnx --output-dir . --output-format pb").says("c.onnx"));
  CHECK((space.read("weight.json") == space.read("a.onnx.data") &&
         space.read("output_0.pb") == space.read("a.onnx.data")));
}

TEST_CASE("telemetry is off before ONNX Runtime starts, however that is found") {
  const Workspace space;
  space.expect(0, "mkdir lib && cp '" TELEMETRY_PROBE "' lib/libonnxruntime.so.1");
  for (const char* setting : {"env -u ORT_DISABLE_TELEMETRY", "env ORT_DISABLE_TELEMETRY=0"}) {
    CHECK(space.run(cat(setting, " ONNXFOLD_ONNXRUNTIME=lib onnxfold run model.onnx --backend onnxruntime"))
              .says("telemetry switch: 1"));
  }
  const std::string bare = "env -i HOME=/none LD_LIBRARY_PATH=$PWD/lib '" ONNXFOLD_BIN "/onnxfold' devices";
  const Finished found = space.expect(0, bare);
  CHECK((found.says("telemetry switch: 1") || found.says("/usr/local/lib")));
}

TEST_CASE("with --json standard output holds one document, whatever libraries print") {
  const Workspace space;
  // ONNX's checker warns of experimental operators.
  writeModel(space, "old.onnxtxt", 4, 9,
             "(float[1,2,2,2] x) => (float[1,2,2,2] y) { y = ImageScaler<bias = [1.0, 2.0]>(x) }");
  for (const char* command :
       {"optimize old.onnxtxt --dry-run", "optimize old.onnxtxt --dry-run --opset 8", "check old.onnxtxt",
        "verify old.onnxtxt old.onnxtxt", "run old.onnxtxt", "bench old.onnxtxt --runs 3", "inspect old.onnxtxt --text",
        "diff old.onnxtxt model.onnx", "passes", "devices", "example sample -o s.onnx", "completions bash",
        "manual passes", "--version", "--help", "help check", "run model.onnx --backend onnxruntime"}) {
    CAPTURE(command);
    CHECK(Json::accept(
        space.run(cat("ONNXFOLD_ONNXRUNTIME='" TELEMETRY_PROBE "' stdbuf -o0 onnxfold ", command, " --json")).out));
  }
}

TEST_CASE("an input array is converted where its numbers stay the same") {
  const Workspace space;
  const auto give = [&](const char* type, const Tensor& array) {
    space.writeGraph("m.onnxtxt", cat('(', type, "[2] x) => (", type, "[2] y) { y = Identity(x) }"));
    writeNpy(space.path("x.npy"), array);
    return space.run("onnxfold run m.onnxtxt --input x=x.npy --output-dir out");
  };
  const auto taken = [&](const char* type, const Tensor& array) {
    REQUIRE(give(type, array).status == 0);
    return readNpy(space.path("out/output_0.npy"));
  };
  CHECK((taken("float", Tensor::of<double>({2}, {0.1, -HUGE_VAL})) == Tensor::of<float>({2}, {0.1F, -HUGE_VALF})));
  CHECK((taken("float", Tensor::of<uint8_t>({2}, {0, 255})) == Tensor::of<float>({2}, {0, 255})));
  CHECK((taken("int64", Tensor::of<int32_t>({2}, {-7, 8})) == Tensor::list({-7, 8})));
  CHECK((taken("int32", Tensor::of<double>({2}, {-7, 8})) == Tensor::of<int32_t>({2}, {-7, 8})));
  CHECK((taken("bool", Tensor::list({0, 1})).toInts() == Ints{0, 1}));
  const std::pair<const char*, Tensor> lossy[] = {
      {"int64", Tensor::of<float>({2}, {1, 1.5})},           {"int32", Tensor::list({1, int64_t{1} << 40})},
      {"uint8", Tensor::of<int8_t>({2}, {1, -1})},           {"float", Tensor::of<double>({2}, {1, 1e300})},
      {"float16", Tensor::of<float>({2}, {1, 0.1F})},        {"bool", Tensor::list({1, 2})},
      {"double", Tensor::list({1, (int64_t{1} << 53) + 1})}, {"int64", Tensor::of<double>({2}, {1, NAN})}};
  for (const auto& [type, array] : lossy) {
    const Finished refused = give(type, array);
    CAPTURE(type, refused.err);
    CHECK((refused.status == 2 && refused.says("element 1")));
  }
  CHECK(give("float", Tensor::of<double>({1}, {1})).says("must be float[2], not double[1]"));
}

TEST_CASE("an .npz may hold other arrays, but none that stands for a missing input") {
  const Workspace space;
  space.writeGraph("m.onnxtxt",
                   "(int64[1] tokens, int64[1] attention_mask) => (int64[1] y) { y = Add(tokens, attention_mask) }");
  const Tensor one = Tensor::list({1}), two = Tensor::list({2});
  writeNpz(space, "all.npz", {{"tokens", one}, {"attention_mask", two}, {"labels", one}, {"notes", {}}});
  space.expect(0, "onnxfold run m.onnxtxt --input all.npz --output-dir out");
  CHECK((readNpy(space.path("out/output_0.npy")) == Tensor::list({3})));

  writeNpz(space, "part.npz", {{"tokens", two}, {"labels", one}});
  space.expect(0, "onnxfold run m.onnxtxt --input part.npz");
  writeNpz(space, "short.npz", {{"tokens", two}, {"mask", one}});
  CHECK(space.expect(2, "onnxfold run m.onnxtxt --input short.npz").says("did you mean 'attention_mask'"));
  space.expect(0, "onnxfold run m.onnxtxt --input part.npz --input attention_mask=all.npz --output-dir out");
  CHECK((readNpy(space.path("out/output_0.npy")) == Tensor::list({4})));

  std::filesystem::create_directory(space.path("samples"));
  writeNpz(space, "samples/0.npz", {{"tokens", one}, {"atention_mask", two}});
  CHECK(space.expect(2, "onnxfold run m.onnxtxt --input samples").says("did you mean 'attention_mask'"));
}

TEST_CASE("a model of the newest opset is valid, and is optimized and verified") {
  const Workspace space;
  writeModel(space, "new.onnxtxt", 14, 29, R"((float[N,3,4] x) => (float[N,3,2] y, float6e3m2[N,3,4] small)
      <float[4,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float6e2m3[3] six = {8, 12, 44}, int64[3] s = {1, 3, 1}> {
    same = Identity(x)  gated = SwiGLU(same, x)  more = GeGLU(gated, x)  sums = LogCumSumExp<axis = 1>(more)
    product = Gemm(sums, w)  wide = Cast<to = 1>(six)  column = Reshape(wide, s)  moved = Add(product, column)
    size = Abs(moved)  y = Log1p(size)  small = Cast<to = 28>(x) })");
  space.expect(0, "onnxfold check new.onnxtxt");
  const Json result =
      Json::parse(space.expect(0, "onnxfold optimize new.onnxtxt -o out.onnx --require-verify --json").out);
  CHECK(result.at("verification").at("status") == "passed");
  CHECK(result.at("after").at("nodes") == 8);
  space.expect(0, "onnxfold check out.onnx");
}

TEST_CASE("ONNX Runtime's normalizations in the default domain are valid, and are verified") {
  const Workspace space;
  writeModel(space, "ort.onnxtxt", 7, 14,
             R"((float[N,2] x) => (float[N,2] y) <float[2] s = {2, 3}, int64[2] t = {-1, 2}> {
    a = SimplifiedLayerNormalization(x, s)  b = Reshape(a, t)  y = LayerNormalization(b, s, s) })");
  space.expect(0, "onnxfold check ort.onnxtxt");
  const Json result =
      Json::parse(space.expect(0, "onnxfold optimize ort.onnxtxt --dry-run --require-verify --json").out);
  CHECK(result.at("after").at("nodes") == 2);
}

}  // namespace onnxfold
