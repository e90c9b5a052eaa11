#include <onnxfold/onnxfold.h>
#include <unistd.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace onnxfold::api {
namespace {

/// y = Cos(Elu(x) + 3), with a result beside it.
struct Files {
  Files() {
    std::ofstream(in)
        << R"(<ir_version: 8, opset_import: ["" : 18]> g (float[N,2] x) => (float[N,2] y) <float c = {3}> {
      [elu] e = Elu<alpha = 0.5>(x)  s = Add(e, c)  y = Cos(s) })";
  }
  ~Files() {
    std::filesystem::remove(in);
    std::filesystem::remove(out);
  }

  OptimizeResult optimizeWith(Pass pass) const {
    return optimize(in, out, {.customPasses = {std::move(pass)}, .explain = true});
  }

  std::string stem = std::filesystem::temp_directory_path() / ("onnxfold-api-" + std::to_string(getpid()));
  std::string in = stem + ".onnxtxt", out = stem + ".onnx";
};

using Catch::Matchers::ContainsSubstring;
using Status = Verification::Status;

ModelSource graphOf(const std::string& graph) {
  return ModelSource::fromBytes(R"(<ir_version: 8, opset_import: ["" : 18]> g )" + graph);
}

ModelSource modelOf(const std::string& body) { return graphOf("(float[N,2] x) => (float[N,2] y) {" + body + "}"); }

std::string contentsOf(const std::string& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

/// While it lives, the folder for temporary files is this one.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& path) { setenv("TMPDIR", path.c_str(), 1); }
  ~TemporaryFolder() { setenv("TMPDIR", usual_.c_str(), 1); }

 private:
  std::filesystem::path usual_ = std::filesystem::temp_directory_path();
};

const CheckResult::Check& named(const CheckResult& result, const std::string& name) {
  const auto found = std::ranges::find(result.checks, name, &CheckResult::Check::name);
  REQUIRE(found != result.checks.end());
  return *found;
}

}  // namespace

TEST_CASE("a rule sees nodes, attributes, shapes and constants") {
  const auto look = [](const Node& add, Patch& patch) {
    const Node elu = add.input(0).producerIf("Elu").value();
    CHECK((elu.name() == "elu" && elu.opset() == 18 && elu.attribute("alpha") == Attribute(0.5F)));
    CHECK((elu.output().shape() == std::vector<int64_t>{-1, 2} && elu.output().elementType() == "float"));
    CHECK((add.input(1).scalar() == 3 && !add.input(0).constant() && !add.input(2) && !add.input(2).producer()));
    patch.miss("only looking");
  };
  const OptimizeResult result = Files().optimizeWith({"look", {"Add"}, look});
  REQUIRE(result.nearMisses.size() == 1);
  CHECK((result.nearMisses[0].where == "s" && result.nearMisses[0].reason == "only looking"));
}

TEST_CASE("a right rule is kept, and a wrong one is found and left out") {
  const auto cosAsSin = [](double shift) {
    return [shift](const Node& cos, Patch& patch) {
      const Value shifted = patch.add("Add", {cos.input(0), patch.constant("float", {}, {shift})});
      patch.replace(cos.output(), patch.add("Sin", {shifted}));
    };
  };
  const Files files;
  const OptimizeResult right = files.optimizeWith({"right", {"Cos"}, cosAsSin(1.5707963267948966)});
  CHECK((right.after.ops.contains("Sin") && right.rejected.empty()));
  CHECK(verify(files.in, files.out).status == Verification::Status::Passed);

  const OptimizeResult wrong = files.optimizeWith({"wrong", {"Cos"}, cosAsSin(1)});
  CHECK((wrong.after.ops.contains("Cos") && wrong.verification.status == Verification::Status::Passed));
  REQUIRE(wrong.rejected.size() == 1);
  CHECK(wrong.rejected[0].pass == "wrong");
}

TEST_CASE("mistakes reach the caller as the public error") {
  const Files files;
  const auto nothing = [](const Node&, Patch&) {};
  CHECK_THROWS_AS(optimize(files.out, files.out), Error);
  CHECK_THROWS_AS(files.optimizeWith({"mine", {"Cosine"}, nothing}), Error);
  CHECK_THROWS_AS(files.optimizeWith({"mine", {}, nullptr}), Error);
  CHECK_THROWS_AS(files.optimizeWith({"fold-constants", {}, nothing}), Error);
  CHECK_FALSE(std::filesystem::exists(files.out));
}

TEST_CASE("a result in memory has the bytes of one in a file") {
  const Files files;
  const OptimizeResult written = optimize(files.in, files.out);
  CHECK(written.serialized.empty());
  const ModelSource source = ModelSource::fromBytes(contentsOf(files.in));
  const OptimizeResult result = optimize(source);
  CHECK(result.serialized == contentsOf(files.out));
  CHECK((result.files.empty() && result.after.bytes == written.after.bytes));
  CHECK(result.verification.status == Status::Passed);
  CHECK(optimize(files.in).serialized == result.serialized);

  std::filesystem::remove(files.out);
  CHECK(optimize(source, files.out).files.size() == 1);
  CHECK(contentsOf(files.out) == result.serialized);
  CHECK_THROWS_WITH(optimize(source, {.externalData = ExternalData::Always}), ContainsSubstring("external data"));
  CHECK_THROWS_AS(optimize(source, ""), Error);
}

TEST_CASE("models in memory need no temporary file") {
  const TemporaryFolder missing(Files().stem + "-missing");
  const ModelSource original = modelOf("t = Identity(x) y = Relu(t)");
  const OptimizeResult result = optimize(original, {.inputShapes = {{"x", {1, 2}}}, .verify = Verify::Require});
  CHECK(result.after.nodes == 1);
  const ModelSource small = ModelSource::fromBytes(result.serialized);
  CHECK(verify(original, small).status == Status::Passed);
  CHECK(run(small, {{"x", Tensor::of<float>({1, 2}, {-1, 2})}}).at("y").values<float>() == std::vector<float>{0, 2});
  CHECK(bench(original, small, {.timing = {.runs = 1}}).models.size() == 2);
  CHECK(check(small, {.baseline = original}).status == CheckResult::Status::Passed);
}

TEST_CASE("ONNX Runtime runs models in memory, and their files go") {
  const std::string folder = Files().stem + "-staged";
  std::filesystem::create_directory(folder);
  const TemporaryFolder staged(folder);
  const ModelSource model = modelOf("t = Identity(x) y = Neg(t)");
  const Tensors outputs = run(model, {{"x", Tensor::of<float>({1, 2}, {1, 2})}}, {.backend = Backend::OnnxRuntime});
  CHECK(outputs.at("y").values<float>() == std::vector<float>{-1, -2});
  CHECK(optimize(model, {.verifyOptions = {.backend = Backend::OnnxRuntime}}).verification.status == Status::Passed);
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    CHECK_THAT(entry.path().filename(), !ContainsSubstring("onnxfold"));
  std::filesystem::remove_all(folder);
}

TEST_CASE("verify takes real inputs in memory") {
  const ModelSource relu = modelOf("y = Relu(x)"), abs = modelOf("y = Abs(x)");
  CHECK(verify(relu, abs, {.tensors = {{"x", Tensor::of<float>({1, 2}, {1, 2})}}}).status == Status::Passed);
  CHECK(verify(relu, abs, {.tensors = {{"x", Tensor::of<float>({1, 2}, {1, -2})}}}).status == Status::Failed);
}

TEST_CASE("run takes and gives tensors of any type") {
  const ModelSource model = graphOf(
      "(int64[N] i, string[2] s) => (string[N] picked, uint8[N] small) { picked = Gather(s, i) small = Cast<to = 2>(i) "
      "}");
  const Tensor words{.elementType = "string", .shape = {2}, .strings = {"no", "yes"}};
  const Tensors outputs = run(model, {{"i", Tensor::of<int64_t>({3}, {1, 0, 1})}, {"s", words}});
  CHECK(outputs.at("picked").strings == std::vector<std::string>{"yes", "no", "yes"});
  CHECK(outputs.at("small").shape == std::vector<int64_t>{3});
  CHECK(outputs.at("small").values<uint8_t>() == std::vector<uint8_t>{1, 0, 1});
  CHECK_THROWS_AS(outputs.at("small").values<float>(), Error);
}

TEST_CASE("run refuses inputs that do not fit") {
  const ModelSource model = modelOf("y = Relu(x)");
  const Tensor pair = Tensor::of<float>({1, 2}, {1, 2});
  CHECK_THROWS_WITH(run(model, {}), ContainsSubstring("'x' is not given"));
  CHECK_THROWS_WITH(run(model, {{"z", pair}}), ContainsSubstring("no input 'z'"));
  CHECK_THROWS_WITH(run(model, {{"x", Tensor::of<float>({1, 3}, {1, 2, 3})}}), ContainsSubstring("must be"));
  CHECK_THROWS_WITH(run(model, {{"x", Tensor::of<float>({1, 2}, {1})}}), ContainsSubstring("8 bytes, not 4"));
  CHECK_THROWS_AS(run(model, {{"x", Tensor::of<float>({-1, 2}, {1, 2})}}), Error);
  CHECK_THROWS_WITH(run(model, {{"x", {"real", {1, 2}, pair.bytes}}}), ContainsSubstring("no element type"));
  CHECK_THROWS_WITH(run(ModelSource::fromBytes("junk", "mine"), {}), ContainsSubstring("mine: is not an ONNX model"));
  CHECK_THROWS_WITH(run(graphOf("(float[1,2] x) => (seq(float[1,2]) y) { y = SequenceConstruct(x) }"), {{"x", pair}}),
                    ContainsSubstring("is no tensor"));
}

TEST_CASE("bench times one model or two, and holds the second to a budget") {
  const ModelSource quick = modelOf("y = Relu(x)");
  const BenchResult one = bench(quick, {.threads = 1, .timing = {.runs = 7}});
  REQUIRE(one.models.size() == 1);
  CHECK((one.models[0].model == "model" && one.models[0].runsMs.size() == 7 && one.models[0].medianMs > 0));
  CHECK((!one.speedup && one.wrongOutputs.empty()));

  const ModelSource slow = modelOf("t = Transpose(x) p = MatMul(x, t) s = Softmax(p) y = MatMul(s, x)");
  const BenchResult two =
      bench(quick, slow, {.threads = 1, .testShapes = {{"x", {512, 2}}}, .timing = {.runs = 20}, .maxSlowdown = 10});
  CHECK((two.overBudget && two.speedup.value().high.value() < 1));
  CHECK_THROWS_AS(bench(quick, {.maxSlowdown = 10}), Error);
}

TEST_CASE("check gives a model's faults as its result") {
  using enum CheckResult::Status;
  const ModelSource model = modelOf("t = Identity(x) y = Relu(t)");
  CHECK(check(model).status == Passed);
  CHECK(check(Files().in).status == Passed);
  CHECK(named(check(ModelSource::fromBytes("junk")), "load").status == Failed);

  const CheckResult result = check(
      model,
      {.skip = {"run"}, .denyOps = {"Relu"}, .maxNodes = 2, .optimized = true, .baseline = modelOf("y = Abs(x)")});
  CHECK(result.status == Failed);
  CHECK(named(result, "allowed-ops").problems.at(0).message == "Relu is not allowed");
  CHECK((named(result, "run").status == Skipped && named(result, "nodes").status == Passed));
  CHECK((named(result, "optimized").status == Failed && named(result, "baseline").status == Failed));
  CHECK_THROWS_AS(check(model, {.skip = {"nothing"}}), Error);
  CHECK_THROWS_AS(check(model, {.verifyOptions = {.tensors = {{"z", Tensor::of<float>({}, {1})}}}}), Error);
}

TEST_CASE("limits and interface edits have fields") {
  const ModelSource model = graphOf("(float[1,2] x, float k) => (float[1,2] y) { p = Mul(x, k)  y = Relu(p) }");
  const OptimizeResult result = optimize(model, {.denyOps = {"Relu"},
                                                 .maxRank = 2,
                                                 .staticShapes = true,
                                                 .freezeInputs = {{"k", Tensor::of<float>({}, {3})}},
                                                 .rename = {{"x", "image"}},
                                                 .inputFormats = {{"x", {.type = "uint8", .mean = {4, 2}}}}});
  CHECK_FALSE(result.after.ops.contains("Relu"));
  const Tensors outputs =
      run(ModelSource::fromBytes(result.serialized), {{"image", Tensor::of<uint8_t>({1, 2}, {1, 7})}});
  CHECK(outputs.at("y").bytes == Tensor::of<float>({1, 2}, {0, 15}).bytes);
  CHECK(check(model, {.maxRank = 1}).status == CheckResult::Status::Failed);
  CHECK_THROWS_WITH(optimize(model, {.splitAt = {"p"}}), ContainsSubstring("needs an output path"));
}

}  // namespace onnxfold::api
