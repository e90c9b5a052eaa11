#include <unistd.h>

#include <catch2/catch_test_macros.hpp>

#include "passes/engine/pass.h"
#include "passes/rewrite.h"
#include "tool/driver/optimize/optimize.h"

using namespace onnxfold;

namespace {

Model parse(const std::string& graph) { return parseModel(R"(<ir_version: 8, opset_import: ["" : 18]> g )" + graph); }

/// Right only where the input is not negative.
Outcome dropAbs(const Node& node, Patch& patch) { return patch.replace(node, node.input(0)); }

Outcome negateAgain(const Node& node, Patch& patch) { return patch.replace(node, patch.add(Op::Neg, node.inputs())); }

}  // namespace

TEST_CASE("a rewrite that changes the result is found and left out, and the others stay") {
  const auto folder = std::filesystem::temp_directory_path() / cat("onnxfold-bisect-", getpid());
  std::filesystem::create_directories(folder);
  Model model = parse(
      "(float[4,8] x) => (float[4,8] y) { i = Identity(x) e = Exp(i) a = Abs(e) s = Sin(a) b = Abs(s) j = Identity(b) "
      "y = Tanh(j) }");
  saveModel(model, folder / "in.onnx");
  const Pass careless{.name = "careless", .rules = {{"drop-abs", {Op::Abs}, dropAbs}}};
  const OptimizeResult result = optimize(
      {folder / "in.onnx"}, {.output = folder / "out.onnx",
                             .rewrite = {.only = {"careless", "remove-identities"}, .extraPasses = {&careless}}});
  CHECK(result.verification.status == VerifyStatus::Passed);
  REQUIRE(result.rejected.size() == 1);
  CHECK(result.rejected[0].key == "drop-abs:b");
  CHECK(countModel(loadModel(folder / "out.onnx").model, 0).ops ==
        std::map<std::string, size_t>{{"Abs", 1}, {"Exp", 1}, {"Sin", 1}, {"Tanh", 1}});
  std::filesystem::remove_all(folder);
}

TEST_CASE("rules that never settle end in an error") {
  Model model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }");
  const Pass restless{.name = "restless", .rules = {{"again", {Op::Neg}, negateAgain}}};
  CHECK_THROWS_AS(rewrite(model, {.extraPasses = {&restless}}), Error);
}

TEST_CASE("a rewritten node keeps its source's name, and a kept one blocks the rewrite") {
  const std::string graph =
      R"((float[1,1,4] x) => (float[1,1,4] y) <int64[6] p = {0,0,1,0,0,0}, float[1,1,2] w = {1,2}> {
      [border] t = Pad(x, p)  [stem] y = Conv(t, w) })";
  Model model = parse(graph);
  const Journal journal = rewrite(model, {.only = {"fold-pad"}, .explain = true});
  REQUIRE(model.graph->nodeCount() == 1);
  CHECK(model.graph->nodes()[0]->name == "stem");
  REQUIRE(journal.rewrites.size() == 1);
  CHECK(journal.rewrites[0].removed.size() == 2);
  for (const char* name : {"border", "t", "stem"}) {
    model = parse(graph);
    CHECK(rewrite(model, {.only = {"fold-pad"}, .keep = {name}}).rewriteCount == 0);
    CHECK(model.graph->outputs().size() == 1);
  }
  CHECK_THROWS_AS(rewrite(model, {.keep = {"ghost"}}), Error);
}
