#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/infer/infer.h"
#include "io/onnx/model_file.h"
#include "runtime/session/session.h"

namespace onnxfold {
namespace {

using Catch::Matchers::ContainsSubstring;

void run(const std::string& graph) {
  Model model = parseModel(R"(<ir_version: 8, opset_import: ["" : 18]> g )" + graph);
  inferFacts(model, nullptr);
  makeRunner(model, {.backend = BackendKind::Reference})->run({});
}

}  // namespace

TEST_CASE("a tensor that is bound to be too large is refused before any is computed") {
  std::string nodes;
  for (int i = 0; i < 40; ++i) nodes += cat("c", i + 1, " = Concat<axis = 0>(c", i, ", c", i, ") ");
  CHECK_THROWS_WITH(run("() => (float[] c40) <float[1] c0 = {1}> {" + nodes + "}"),
                    ContainsSubstring("Concat 'c40'") && ContainsSubstring("exceeds the limit"));
}

TEST_CASE("the limit on trips holds for loops inside each other") {
  CHECK_THROWS_WITH(run(R"(() => (float y) <int64 n = {900000}, float x = {1}> {
      y = Loop(n, "", x) <body = outer (int64 i, bool go, float a) => (bool go, float b) {
        b = Loop(n, "", a) <body = inner (int64 j, bool on, float c) => (bool on, float c) {}> }> })"),
                    ContainsSubstring("loops run more often than the limit"));
}

}  // namespace onnxfold
