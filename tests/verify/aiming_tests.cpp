#include <catch2/catch_test_macros.hpp>

#include "tests/verify/pairs.h"

using namespace onnxfold;
using namespace onnxfold::test;

namespace {

/// `c` picks between two results, of which `rare` makes the first.
std::string branchOn(const std::string& condition, const std::string& rare) {
  return cat(condition, " y = If(c) <then_branch = a () => (float[?,?] p) { p = ", rare,
             "(x) }, else_branch = b () => (float[?,?] q) { q = Neg(x) }>");
}

bool differs(const std::string& signature, const std::string& body, const std::string& from, const std::string& to) {
  CAPTURE(body);
  CHECK(verdictOf(compare(signature, body, body)) == "verified");
  return compare(signature, body, with(body, from, to)).status == VerifyStatus::Failed;
}

}  // namespace

TEST_CASE("both sides of a bound are reached, also behind a layer") {
  const std::string signature = R"((float[200,200] x) => (float[200,?] y)
      <float zero = {0}, float top = {50}, float near = {51}, int64[1] axis = {1}, float far = {3000}>)";
  CHECK(differs(signature, "y = Clip(x, zero, top)", "top", "near"));
  CHECK(differs(signature, "s = ReduceSum(x, axis)  y = Min(s, far)", "Min(s, far)", "Identity(s)"));
  CHECK(differs(signature, "t = Add(x, top)  y = Relu(t)", "Relu", "Identity"));
}

TEST_CASE("comparisons are met at their thresholds") {
  const std::string floats = "(float[9,9] x) => (float[9,9] y) <float k = {700}, float next = {720}>";
  const std::string pick = "c = Greater(x, k)  n = Neg(x)  y = Where(c, n, x)";
  CHECK(differs(floats, pick, "Greater", "GreaterOrEqual"));
  CHECK(differs(floats, pick, "x, k", "x, next"));
  CHECK(differs("(int64[3,9] x) => (int64[3,9] y) <int64 k = {50256}>", with(pick, "Greater", "Equal"), "Neg", "Abs"));
}

TEST_CASE("a detector is made to detect") {
  const std::string signature = R"((float[1,40,4] boxes, float[1,40,40] raw) => (int64[?,3] y)
      <float bias = {-12}, int64[1] axis = {1}, int64[1] most = {9}, float[1] overlap = {0.6}, float[1] less = {0}, float[1] score = {0.5}>)";
  CHECK(differs(signature,
                "m = ReduceMean(raw, axis)  l = Add(m, bias)  s = Sigmoid(l)  y = NonMaxSuppression(boxes, s, most, "
                "overlap, score)",
                "overlap", "less"));
}

TEST_CASE("a branch that hangs on a size is taken") {
  const std::string signature = "(float[N,T] x) => (float[?,?] y) <int64[1] k = {300}, int64[1] two = {2}>";
  for (const std::string condition :
       {"s = Shape<start=1>(x)  h = Div(s, two)  c = Greater(h, k)", "s = Shape<end=1>(x)  c = Equal(s, k)"})
    CHECK(differs(signature, branchOn(condition, "Sin"), "Sin", "Cos"));
}

TEST_CASE("switches are tried in every combination") {
  CHECK(differs("(float[4,4] x, bool u, bool v) => (float[?,?] y)", branchOn("w = Not(v)  c = And(u, w)", "Sin"), "Sin",
                "Cos"));
}

TEST_CASE("a branch that no input takes is forced, and stands in the verdict") {
  const std::string signature = "(float[4,4] x) => (float[?,?] y)";
  const std::string never = "m = ReduceMax<keepdims=0>(x)  n = ReduceMin<keepdims=0>(x)  c = Less(m, n)";
  const std::string body = branchOn(never, "Sin"), other = branchOn(never, "Cos");
  CHECK(verdictOf(compare(signature, body, body)) ==
        "verified: no sample took the then branch of If 'y', which matches when forced");
  CHECK(verdictOf(compare(signature, body, other))
            .starts_with("unverified: no sample took the then branch of If 'y', and when it is forced"));
  CHECK(compare(signature, body, other, {.isOwnRewrite = true}).status == VerifyStatus::Failed);
  CHECK(compare(signature, body, "y = Neg(x)").status == VerifyStatus::Unsupported);
  CHECK(verdictOf(compare(signature, body, "y = Neg(x)", {.isOwnRewrite = true}))
            .starts_with("partial: no sample took the then branch"));
}

TEST_CASE("rows are padded on the left too, at static shapes as well") {
  for (const std::string shape : {"B,T", "1,20000"}) {
    const std::string signature = cat("(float[", shape, "] x, int64[", shape, "] mask) => (float[", shape,
                                      "] y) <int64 axis = {1}, float one = {1}>");
    // The running count of tokens is 0 only before the first one.
    const std::string body = "f = Cast<to=1>(mask)  n = CumSum(f, axis)  d = Max(n, one)  y = Div(x, d)";
    CHECK(compare(signature, body, with(body, "Div(x, d)", "Div(x, n)")).status == VerifyStatus::Failed);
  }
}

TEST_CASE("dimensions of one name get unequal sizes where the model takes them") {
  const std::string signature = "(float[len] a, float[len] b) => (float[?] y) <int64[1] zero = {0}>";
  CHECK(differs(signature, "n = Shape(b)  y = Slice(a, zero, n)", "Slice(a, zero, n)", "Identity(a)"));
  CHECK(verdictOf(compare(signature, "y = Add(a, b)", "y = Add(b, a)")) == "verified");
}
