#include <onnxfold/onnxfold.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <fstream>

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

}  // namespace onnxfold::api
