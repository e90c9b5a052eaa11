#include <nlohmann/json.hpp>

#include "io/data/data_file.h"
#include "io/onnx/model_file.h"
#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

using Json = nlohmann::json;

Json ask(const Workspace& space, const std::string& arguments, int status = 0) {
  return Json::parse(space.expect(status, cat("onnxfold ", arguments, " --json")).out);
}

}  // namespace

TEST_CASE("optimize rewrites, verifies and writes") {
  const Workspace space;
  const Json result = ask(space, "optimize model.onnx -o out.onnx");
  CHECK(result.at("before").at("nodes") == 15);
  CHECK(result.at("before").at("ops").at("Pad") == 2);
  CHECK(!result.at("after").at("ops").contains("Pad"));
  CHECK(result.at("after").at("bytes") == space.read("out.onnx").size());
  CHECK(result.at("files") == Json::array({"out.onnx"}));
  CHECK(result.at("verification").at("status") == "passed");
  for (const char* key : {"name", "rewrites", "ms"}) CHECK(result.at("passes").at(0).contains(key));

  CHECK(ask(space, "optimize model.onnx -o out.onnx --no-verify").at("verification").at("status") == "skipped");
  CHECK(ask(space, "optimize model.onnx --dry-run --skip fold-pad").at("after").at("ops").at("Pad") == 2);
  CHECK(ask(space, "optimize model.onnx -o data.onnx --external-data always").at("files").at(0) == "data.onnx");
  CHECK(ask(space, "optimize model.onnx -o dry.onnx --dry-run").at("files").empty());
  CHECK(!space.has("dry.onnx"));
  CHECK(space.expect(0, "onnxfold optimize model.onnx --dry-run --explain").says("Pad 'padded'"));
}

TEST_CASE("shapes may be typed in several ways, for a name with a colon or with no name") {
  const Workspace space;
  space.writeGraph("colon.onnxtxt", R"((float[N,M] "x:0") => (float[N,M] y) { y = Relu("x:0") })");
  for (const char* shape : {"x:0:3,4", "x:0:3x4", "'x:0:[3, 4]'", "'x:0=(3, 4)'", "3,4"}) {
    space.expect(0, cat("onnxfold optimize colon.onnxtxt -o out.onnx --input-shape ", shape));
    CHECK(ask(space, "inspect out.onnx").at("inputs").at(0).at("type") == "float[3,4]");
  }
}

TEST_CASE("verify finds where models differ, within each output's tolerance") {
  const Workspace space;
  space.writeGraph("a.onnxtxt",
                   "(float[8] x) => (float[8] y, float[8] z) <float c = {1.0}> { y = Add(x, c) z = Neg(x) }");
  space.writeGraph("b.onnxtxt",
                   "(float[8] x) => (float[8] y, float[8] z) <float c = {1.25}> { y = Add(x, c) z = Neg(x) }");
  const Json result = ask(space, "verify a.onnxtxt b.onnxtxt", 1);
  CHECK(result.at("status") == "failed");
  CHECK(result.at("first_divergence").at("tensor") == "y");
  CHECK(std::abs(result.at("outputs").at(0).at("max_abs_error").get<double>() - 0.25) < 1e-5);
  CHECK(ask(space, "verify a.onnxtxt b.onnxtxt --atol y:0.3").at("first_divergence").is_null());
  space.expect(1, "onnxfold verify a.onnxtxt b.onnxtxt --atol z:0.3");
}

TEST_CASE("run reads and writes tensors") {
  const Workspace space;
  space.writeGraph("m.onnxtxt",
                   "(float[N] x) => (float[N] y, seq(float[N]) s) { y = Relu(x) s = SequenceConstruct(x, y) }");
  space.writeGraph("relu.onnxtxt", "(float[N] x) => (float[N] y) { y = Relu(x) }");
  writeNpy(space.path("x.npy"), Tensor::of<float>({3}, {-1, 2, 4}));
  const Tensor expected = Tensor::of<float>({3}, {0, 2, 4});
  const Json output =
      ask(space, "run relu.onnxtxt --input x=x.npy --output-dir a/b").at("samples").at(0).at("outputs").at(0);
  CHECK(output.at("mean") == 2);
  CHECK((readNpy(space.path("a/b/output_0.npy")) == expected));

  CHECK(space.expect(3, "onnxfold run m.onnxtxt --output-dir c").says("--output-format pb"));
  CHECK(!space.has("c"));
  space.expect(0, "onnxfold run m.onnxtxt --input x=x.npy --output-dir c --output-format pb");
  CHECK((readProto(space.path("c/output_1.pb"), ValueKind::Sequence).items.at(1) == expected));
}

TEST_CASE("bench reports each model, the speed-up and the steps") {
  const Workspace space;
  space.expect(0, "onnxfold optimize model.onnx -o fixed.onnx --input-shape image:2x3x32x32");
  const Json result =
      ask(space, "bench model.onnx fixed.onnx --runs 9 --warmup 1 --threads 1 --profile --trace trace.json");
  CHECK(result.at("backend") == "cpu");
  CHECK(result.at("threads") == 1);
  CHECK(contains(result.at("inputs").get<std::string>(), "[2,3,32,32]"));
  REQUIRE(result.at("models").size() == 2);
  size_t steps = 0;
  for (const Json& model : result.at("models")) {
    CHECK(model.at("runs") == 9);
    CHECK(model.at("min_ms") <= model.at("median_ms"));
    CHECK(model.at("median_ms") <= model.at("p90_ms"));
    CHECK(model.at("prepare_ms") >= 0);
    CHECK(model.at("peak_bytes") > 0);
    steps += model.at("profile").size();
  }
  CHECK(steps > 2);
  CHECK(result.at("speedup").at("low") <= result.at("speedup").at("high"));
  CHECK(Json::parse(space.read("trace.json")).at("traceEvents").size() == steps + 2);
  space.expect(0, "onnxfold optimize model.onnx -o other.onnx --dim batch=3");
  CHECK(space.expect(0, "onnxfold bench fixed.onnx other.onnx --runs 2").says("The models take different inputs"));
  CHECK(ask(space, "bench model.onnx model.onnx --runs 3").at("speedup").at("verdict") == "too few runs");
}

TEST_CASE("the time per layer pairs a fused node with its source") {
  const Workspace space;
  space.expect(0, "onnxfold optimize model.onnx --dry-run --bench --runs 6 --report r.html --report r.md");
  const std::string report = space.read("r.md");
  const auto row = [&](const std::string& layer) {
    const size_t start = report.find(cat("\n| ", layer, " |"), report.find("Time per layer"));
    return report.substr(start, report.find('\n', start + 1) - start);
  };
  CHECK(row("padded").ends_with("- |"));
  CHECK(row("filtered").ends_with("s |"));
}

TEST_CASE("inspect counts parameters and work") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[N,2] x) => (float[N,3] y) <float[2,3] w = {1,2,3,4,5,6}> { y = MatMul(x, w) }");
  const Json result = ask(space, "inspect m.onnxtxt --test-shape x:5,2");
  CHECK(result.at("parameters") == 6);
  CHECK(result.at("flops") == 2 * 5 * 2 * 3);
  CHECK(result.at("inputs").at(0).at("type") == "float[N,2]");
  CHECK(space.expect(0, "onnxfold inspect m.onnxtxt --text").says("y = MatMul"));
}

TEST_CASE("inspect writes its reports, also with --text, and never over the model") {
  const Workspace space;
  CHECK(space.expect(0, "onnxfold inspect model.onnx --text --report r.json --report r.md").says("ir_version"));
  CHECK(Json::parse(space.read("r.json")).at("inputs").at(0).at("name") == "image");
  CHECK(contains(space.read("r.md"), "### Operators"));
  space.write("model.json", space.read("model.onnx"));
  space.expect(2, "onnxfold inspect model.json --report model.json");
  CHECK(space.read("model.json") == space.read("model.onnx"));
}

TEST_CASE("diff names the nodes and weights that changed") {
  const Workspace space;
  space.writeGraph(
      "a.onnxtxt",
      "(float[2] x) => (float[2] y) <float[2] w = {1,2}> { s = Add(x, w) t = Abs(s) y = Elu<alpha = 1.0>(t) }");
  space.writeGraph("b.onnxtxt",
                   "(float[2] x) => (float[2] y) <float[2] w = {1,2.5}> { s = Add(x, w) y = Elu<alpha = 2.0>(s) }");
  const Json result = ask(space, "diff a.onnxtxt b.onnxtxt --exit-code", 1);
  REQUIRE(result.at("nodes").size() == 2);
  CHECK(result.at("nodes").at(0).at("change") == "removed");
  CHECK(result.at("nodes").at(1).at("detail") == "alpha: 1 -> 2; input 0: 't' -> 's'");
  CHECK(result.at("weights").at(0).at("detail") == "values differ by up to 0.5");
  CHECK(ask(space, "diff model.onnx $ROOT/models/sample.onnxtxt --exit-code").at("same") == true);
}

TEST_CASE("the examples are valid, stay in range, and lose every Pad") {
  const Workspace space;
  for (const char* name : {"resnet-50", "mobilenet-v1", "mobilenet-v2", "inception"}) {
    INFO(name);
    CHECK(ask(space, cat("example ", name, " -o net.onnx")).at("ops").at("Pad") > 10);
    space.expect(0, "onnxfold check net.onnx --skip run");
    const Json logits = ask(space, "run net.onnx --test-shape 2x3x224x224").at("samples").at(0).at("outputs").at(0);
    CHECK(logits.at("type") == "float[2,1000]");
    CHECK(logits.at("max") > 0.5);
    CHECK(logits.at("max") < 100);
    CHECK(!ask(space, "optimize net.onnx --dry-run --no-verify").at("after").at("ops").contains("Pad"));
  }
  space.expect(0, "onnxfold example inception -o same.onnx && cmp net.onnx same.onnx");
  space.expect(1, "onnxfold example inception -o other.onnx --seed 1 && cmp net.onnx other.onnx");
}

TEST_CASE("--json gives one document, also for an error") {
  const Workspace space;
  CHECK(ask(space, "devices").at("cpu").at("threads") >= 1);
  CHECK(contains(ask(space, "passes").dump(), "fold-pad"));
  CHECK(ask(space, "check model.onnx -v").at("status") == "passed");
  CHECK(ask(space, "run missing.onnx", 2).at("exit_status") == 2);
  CHECK(ask(space, "run --bogus", 2).at("status") == "error");
}

TEST_CASE("names from a model stay text in every report") {
  const Workspace space;
  const std::string name = "<script>alert(1)</script>a|b\x1b[31m\n::error::\xff";
  LoadedModel loaded = loadModel(space.path("model.onnx"));
  for (Node* node : loaded.model.graph->nodes()) {
    node->name = name + node->output().name();
    node->output().setName(node->name);
  }
  saveModel(loaded.model, space.path("odd.onnx"));
  const std::string reports = " --report r.html --report r.md --report r.json --report r.xml";
  const std::vector<std::pair<int, std::string>> commands = {
      {0, "optimize odd.onnx -o out.onnx --explain --bench --runs 6" + reports},
      {0, "verify odd.onnx out.onnx" + reports},
      {0, "bench odd.onnx --profile --runs 2" + reports},
      {1, "check odd.onnx --optimized --deny-ops Relu" + reports},
      {0, "run odd.onnx"},
      {0, "inspect odd.onnx"},
      {0, "inspect odd.onnx --text"},
      {0, "diff odd.onnx out.onnx" + reports}};
  for (const auto& [status, command] : commands) {
    INFO(command);
    const Finished run = space.expect(status, cat("GITHUB_ACTIONS=true onnxfold ", command, " -v"));
    CHECK(run.says("<script>alert(1)</script>a|b\\x1b[31m"));
    for (const std::string& text :
         {run.out, run.err, space.read("r.html"), space.read("r.md"), space.read("r.xml"), space.read("r.json")}) {
      CHECK(text.find_first_of("\x1b\xff") == std::string::npos);
      CHECK(!contains(text, "\n::error::"));
    }
    for (const char* file : {"r.html", "r.md", "r.xml"}) CHECK(!contains(space.read(file), "<script>alert"));
    CHECK(contains(space.read("r.html"), "&lt;script&gt;alert(1)&lt;/script&gt;a|b"));
    CHECK(contains(space.read("r.md"), "&lt;/script&gt;a\\|b"));
    CHECK(contains(Json::parse(space.read("r.json")).dump(), "<script>alert(1)</script>a|b\\"));
  }
}

TEST_CASE("a driver may free() what operator new gave it") {
  const Workspace space;
  const std::string tool =
      "ASAN_OPTIONS=alloc_dealloc_mismatch=0 ONNXFOLD_OPENCL_LIBRARY='" DEEP_BOUND_LOADER "' onnxfold ";
  CHECK(space.expect(0, tool + "devices").says("the loader came through"));
  for (const char* command : {"run", "bench", "check", "verify model.onnx", "optimize -o o.onnx --require-verify"}) {
    CHECK(space.expect(3, cat(tool, command, " model.onnx --backend opencl")).says("the loader came through"));
  }
}

}  // namespace onnxfold
