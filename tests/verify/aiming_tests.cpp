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
        "partial: no sample took the then branch of If 'y', where the models agree when forced");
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

TEST_CASE("a threshold that has moved is not passed, even where no sample falls into the gap") {
  const std::string signature =
      "(float[4,4] x) => (float[4,4] y) <float k = {5}, float far = {9}, float near = {5.002}>";
  const std::string body = "q = Mul(x, x)  m = ReduceMean(q)  c = Greater(m, k)  n = Neg(x)  y = Where(c, n, x)";
  CHECK(differs(signature, body, "m, k", "m, far"));
  CHECK(verdictOf(compare(signature, body, with(body, "m, k", "m, near")))
            .starts_with("unverified: no sample fell between"));
}

TEST_CASE("scores that are dead on usual inputs are brought to life") {
  const std::string signature = "(float[9,4] b, float[9,1] l) => (float[9,5] y) <float bias = {-25}, float zero = {0}>";
  CHECK(compare(signature, "a = Add(l, bias)  s = Sigmoid(a)  y = Concat<axis=1>(b, s)",
                "z = Mul(l, zero)  y = Concat<axis=1>(b, z)")
            .status == VerifyStatus::Failed);
}

TEST_CASE("a length at which only one model cuts is exceeded") {
  const std::string signature =
      "(float[N,T] x) => (float[N,?] y) <int64[1] zero = {0}, int64[1] one = {1}, int64[1] limit = {700}>";
  CHECK(differs(signature, "y = Slice(x, zero, limit, one)", "Slice(x, zero, limit, one)", "Identity(x)"));
}

TEST_CASE("some sequences are shorter than their tensor") {
  const std::string signature = "(float[T,B,1] x, int32[B] lengths) => (float[T,1,B,1] y) <float[1,1,1] w = {0.7}>";
  CHECK(differs(signature, "y = RNN<hidden_size=1>(x, w, w, \"\", lengths)", ", \"\", lengths", ""));
}

TEST_CASE("a float mask is also tried soft, and with minus infinity") {
  const std::string signature = "(float[2,9,9] x, float[2,9,9] mask) => (float[2,9,9] y) <float zero = {0}>";
  CHECK(differs(signature, "m = Identity(mask)  y = Mul(x, m)", "Identity(mask)", "Sqrt(mask)"));
  CHECK(differs(signature, "s = Add(x, mask)  p = Softmax(s)  n = IsNaN(p)  y = Where(n, zero, p)", "Where(n, zero, p)",
                "Identity(p)"));
}
