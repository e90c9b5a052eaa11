#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>
#include <fstream>

#include "passes/rewrite.h"
#include "tests/passes/text_case.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::EndsWith;

Target targetOf(const std::string& profile) {
  const std::filesystem::path file = std::filesystem::temp_directory_path() / cat("onnxfold-npu-", getpid(), ".toml");
  const std::shared_ptr<void> removal(nullptr, [&](void*) { std::filesystem::remove(file); });
  std::ofstream(file) << profile;
  return Target::named(file.string(), {"fuse-swish", "form-gemm"});
}

/// The operators of the result, and then each violation that is left.
std::string resultFor(const std::string& profile, const std::string& graph, Strings enable = {}) {
  TextCase test{.before = graph};
  test.headers["opset"] = {"24"};
  RewriteOptions options = test.options();
  options.target = targetOf(profile);
  options.enable = std::move(enable);
  Model model = test.original();
  rewrite(model, options);
  Strings words;
  for (const Node* node : model.graph->nodes()) words.emplace_back(node->type());
  for (const Limits::Violation& each : options.target.accepts.violations(model))
    words.push_back("(" + each.message + ")");
  return join(words, " ");
}

constexpr const char* kDense =
    "g (float[N,3] x, float[3,4] w, float[4] b) => (float[N,4] y) { p = MatMul(x, w)  y = Add(p, b) }";
constexpr const char* kSilu = "g (float[2] x) => (float[2] y) { s = Sigmoid(x)  y = Mul(x, s) }";

}  // namespace

TEST_CASE("a profile starts from the target that it extends") {
  CHECK(targetOf("").forms == Target::named("standard").forms);
  const Target target =
      targetOf("extends = 'conservative'\n[prefers]\ngathers = true\n[faults]\npool_overhang = false");
  CHECK(target.forms == std::set{Form::ExplicitPads, Form::Gathers});
  CHECK(target.has(Fault::GatherBeforeConv));
  CHECK_FALSE(target.has(Fault::PoolOverhang));
}

TEST_CASE("a profile's passes add to those of the one that it extends") {
  const Target target = targetOf("extends = 'onnxruntime'\npasses.enable = ['fuse-swish']");
  CHECK(target.passes.at("fuse-swish"));
  CHECK(target.passes.at("pad-channels"));
  CHECK_THROWS_WITH(targetOf(cat("extends = 'onnxfold-npu-", getpid(), ".toml'")),
                    Catch::Matchers::ContainsSubstring("in a circle"));
}

TEST_CASE("a profile as Windows saves it is the same") {
  CHECK(targetOf("\xef\xbb\xbf[accepts]\r\nmax_rank = 4\r\n").accepts.maxRank == 4);
}

TEST_CASE("a bad profile gets an error with its line") {
  CHECK_THROWS_WITH(targetOf("\n[accept]"),
                    EndsWith(".toml: line 2: 'accept': there is no key or table 'accept'; did you mean 'accepts'?"));
  CHECK_THROWS_WITH(targetOf("[accepts]\nops = [\n'Conv',\n'Rellu']"),
                    EndsWith("line 4: there is no operator 'Rellu'; did you mean 'Relu'?"));
  CHECK_THROWS_WITH(targetOf("accepts.ops = ['ai.onnx::Rellu']"), EndsWith("did you mean 'Relu'?"));
  CHECK_THROWS_WITH(targetOf("accepts.min_opset = 99"), EndsWith(cat("the newest opset is ", kNewestOpset)));
  CHECK_THROWS_WITH(targetOf("[accepts]\nmax_rank = '4'"), EndsWith("line 2: 'max_rank': it must be a whole number"));
  CHECK_THROWS_WITH(targetOf("[accepts]\nops = []"), EndsWith("line 2: 'ops': an empty list would accept nothing"));
  CHECK_THROWS_WITH(targetOf("[accepts]\nmax_opset = 9\nmin_opset = 11"), EndsWith("min_opset is above max_opset"));
  CHECK_THROWS_WITH(targetOf("[prefers]\nfused_ops = 1"), EndsWith("line 2: 'fused_ops': it must be true or false"));
  CHECK_THROWS_WITH(targetOf("[passes]\nskip = ['form-gem']"),
                    EndsWith("line 2: there is no pass 'form-gem'; did you mean 'form-gemm'?"));
  CHECK_THROWS_WITH(targetOf("extends = 'npu'"),
                    Catch::Matchers::ContainsSubstring("line 1: there is no built-in target 'npu'"));
  CHECK_THROWS_WITH(targetOf("a = 1\nb = ["), Catch::Matchers::ContainsSubstring(".toml: line 2: "));
}

TEST_CASE("no rewrite adds what the target does not accept") {
  CHECK(resultFor("", kDense) == "Gemm");
  CHECK(resultFor("accepts.deny_ops = ['Gemm']", kDense) == "MatMul Add");
  CHECK(resultFor("accepts.ops = ['MatMul', 'ai.onnx::Add']", kDense) == "MatMul Add");
  CHECK(resultFor("accepts.types = ['float']", kDense, {"float16"}) == "Gemm");
  CHECK(resultFor("accepts.domains = ['']", kDense) == "Gemm");
  CHECK(resultFor("extends = 'onnxruntime'", kSilu) == "QuickGelu");
  CHECK(resultFor("extends = 'onnxruntime'\naccepts.domains = ['ai.onnx']", kSilu) == "Sigmoid Mul");
}

TEST_CASE("a node that the target refuses may still be simplified") {
  CHECK(resultFor("accepts.deny_ops = ['Transpose']",
                  "g (float[2,3,4] x) => (float[3,4,2] y) { t = Transpose<perm=[1,0,2]>(x)  y = "
                  "Transpose<perm=[0,2,1]>(t) }") == "Transpose (Transpose is not allowed)");
}

TEST_CASE("each limit is checked") {
  CHECK(resultFor("[accepts]\nmax_opset = 13\nstatic_shapes = true", kDense) ==
        "Gemm (the input 'x' is float[N,3]) (the output 'y' is float[N,4])");
  CHECK(resultFor("accepts.max_rank = 1", "g (float[2] x) => (float[1,2] y) { y = Flatten<axis=0>(x) }") ==
        "Reshape (rank 2 is above 1)");
  CHECK(resultFor("accepts.types = ['float']", "g (int64[2] x) => (float[2] y) { y = Cast<to=1>(x) }") ==
        "Cast (int64 is not allowed at the input 'x')");
}

TEST_CASE("a profile switches passes, and flags overrule it") {
  CHECK(resultFor("passes.enable = ['fuse-swish']", kSilu) == "Swish");
  CHECK(resultFor("passes.skip = ['form-gemm']", kDense) == "MatMul Add");
  CHECK(resultFor("passes.skip = ['form-gemm']", kDense, {"form-gemm"}) == "Gemm");
}

}  // namespace onnxfold::test
