#include <catch2/catch_test_macros.hpp>

#include "tests/verify/pairs.h"

namespace onnxfold::test {
namespace {

VerifyResult compareOnOnnxRuntime(const std::string& first, const std::string& second) {
  LoadedModel a = parse(first), b = parse(second);
  return verifyLoaded(a, b, {.runtime = {.backend = BackendKind::OnnxRuntime, .threads = 1}});
}

}  // namespace

TEST_CASE("random operators raise no alarm on ONNX Runtime, and hide no error") {
  const std::string graph = R"((float[N,8] x) => (float[N,8] y) <float ratio = {0.5}, bool training = {1}> {
      r = RandomNormalLike(x)  u = RandomUniformLike(x)  b = Bernoulli(u)  d = Dropout(x, ratio, training)
      s = Add(r, d)  y = Mul(s, b) })";
  CHECK(verdictOf(compareOnOnnxRuntime(graph, with(graph, "Add(r, d)", "Add(d, r)"))) == "verified");
  CHECK(compareOnOnnxRuntime(graph, with(graph, "Add(r, d)", "Sub(r, d)")).status == VerifyStatus::Failed);
}

TEST_CASE("inputs are aimed and noise is measured on ONNX Runtime too") {
  const std::string graph = R"((float[N,40] x) => (float[N,40] y) <float k = {7000}, float a = {70}, float b = {100}> {
      m = Mul(x, k)  f = Floor(m)  s = Mul(k, b)  y = Min(f, s) })";
  CHECK(compareOnOnnxRuntime(graph, with(graph, "m = Mul(x, k)", "t = Mul(x, a)  m = Mul(t, b)")).status ==
        VerifyStatus::Passed);
  const std::string bounded = "(float[N,40] x) => (float[N,40] y) <float k = {90}> { s = Add(x, x)  y = Min(s, k) }";
  CHECK(compareOnOnnxRuntime(bounded, with(bounded, "Min(s, k)", "Identity(s)")).status == VerifyStatus::Failed);
}

}  // namespace onnxfold::test
