#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "core/infer/infer.h"
#include "tests/verify/pairs.h"
#include "tool/driver/run/generate.h"

using namespace onnxfold;
using namespace onnxfold::test;

namespace {

bool matches(const std::vector<float>& expected, const std::vector<float>& actual, const Tolerance& tolerance = {}) {
  return compareData("t", Tensor::of({std::ssize(expected)}, expected), Tensor::of({std::ssize(actual)}, actual),
                     tolerance)
      .matches;
}

const std::string kPlain = "(float[4,8] x) => (float[4,8] y) <float two = {2}, float half = {0.5}, float zero = {0}>";

}  // namespace

TEST_CASE("tolerances follow each channel's scale, and special values must match") {
  CHECK(matches({1000, 0}, {1000.01F, 1e-7F}));
  CHECK_FALSE(matches({1000, 0}, {1000, 0.01F}));
  CHECK_FALSE(matches({1e-6F, 0}, {1e-6F, 1e-8F}));
  CHECK(matches({NAN, INFINITY, 1}, {NAN, INFINITY, 1.00001F}));
  CHECK_FALSE(matches({NAN, 1}, {0, 1}));
  CHECK_FALSE(matches({INFINITY, 1}, {3e38F, 1}));
  CHECK_FALSE(matches({-3e38F, 1}, {-3e38F, 2}));
  CHECK_FALSE(matches({-1e9F, 1}, {-1e9F, 2}));
  CHECK_FALSE(matches({-10003, -9998, 1}, {-10003, -9998, 1.5F}));
  CHECK(matches({1}, {1.05F}, {.rtol = 0.1}));
  CHECK_FALSE(compareData("t", Tensor::list({INT64_MAX}), Tensor::list({INT64_MAX - 1}), {}).matches);
}

TEST_CASE("the first tensor that diverges is named") {
  CHECK(compare(kPlain, "a = Add(x, x) y = Sin(a)", "a = Mul(x, two) y = Sin(a)").status == VerifyStatus::Passed);
  CHECK(culpritOf(compare(kPlain, "a = Neg(x) b = Relu(a) y = Sin(b)", "a = Neg(x) b = Abs(a) y = Sin(b)")) == "b");
}

TEST_CASE("a zero Pad folded into a MaxPool shows, since inputs are negative too") {
  CHECK(culpritOf(compare("(float[1,2,6,6] x) => (float[1,2,7,7] y) <int64[8] p = {0,0,1,1,0,0,1,1}>",
                          "t = Pad(x, p) y = MaxPool<kernel_shape=[2,2]>(t)",
                          "y = MaxPool<kernel_shape=[2,2], pads=[1,1,1,1]>(x)")) == "y");
}

TEST_CASE("a model with very few input elements sees both signs") {
  CHECK(culpritOf(compare("(float[1] x) => (float[1] y)", "y = Relu(x)", "y = Abs(x)")) == "y");
}

TEST_CASE("a padding bug that hides at even sizes shows at an odd one") {
  const auto result = compare("(float[1,1,H,W] x) => (float[1,1,P,Q] y)",
                              "y = MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad=\"SAME_UPPER\">(x)",
                              "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[0,0,1,1]>(x)");
  CHECK(result.status == VerifyStatus::Failed);
  CHECK(result.samples.size() == 2);
}

TEST_CASE("a final ArgMax does not mask an error, and a reused name is none") {
  CHECK(culpritOf(compare("(float[4,8] x) => (int64[4,1] y) <float two = {2}>", "s = Neg(x) y = ArgMax<axis=1>(s)",
                          "n = Neg(x) s = Mul(n, two) y = ArgMax<axis=1>(s)")) == "s");
  const std::string first = "a = Mul(x, two) b = Mul(a, half) y = Sin(b)",
                    second = "a = Mul(x, half) b = Mul(a, two) y = Sin(b)";
  CHECK(verdictOf(compare(kPlain, first, second)) ==
        "partial: 1 inner tensor differs without taking an output beyond its tolerance");
  CHECK(culpritOf(compare(kPlain, first, second, {.namesKeepContents = true})) == "a");
}

TEST_CASE("a comparison that shows nothing does not pass") {
  CHECK(compare(kPlain, "y = Mul(x, zero)", "y = Sub(x, x)").status == VerifyStatus::Unsupported);
  const std::string allNaN = "a = Exp(x) n = Neg(a) y = Sqrt(n)";
  CHECK(compare(kPlain, allNaN, allNaN).status == VerifyStatus::Unsupported);
}

TEST_CASE("an output that never varied is not called verified") {
  const std::string signature = "(float[4,8] x) => (float[4,8] y, float[4,8] z) <float zero = {0}>";
  const std::string dead = "y = Neg(x) z = Mul(x, zero)", blank = "y = Neg(x) s = Shape(x) z = ConstantOfShape(s)";
  CHECK(verdictOf(compare(signature, dead, "y = Neg(x) z = Sub(x, x)"))
            .starts_with("unverified: the comparison shows nothing where output 'z' was constant"));
  CHECK(verdictOf(compare(signature, dead, dead)) == "partial: output 'z' was constant");
  CHECK(verdictOf(compare(signature, blank, blank)) == "partial: output 'z' was constant");
}

TEST_CASE("tensors inside branches and loop bodies are compared") {
  const std::string signature = "(float[4,8] x, bool c) => (float[4,8] y) <int64 n = {3}>";
  const std::string branches =
      R"(y = If(c) <then_branch = a () => (float[4,8] p) { t = Neg(x)  u = Relu(t)  p = Sin(u) },
                                             else_branch = b () => (float[4,8] q) { t = Exp(x)  q = Cos(t) }>)";
  const VerifyResult same = compare(signature, branches, branches);
  CHECK(verdictOf(same) == "verified");
  CHECK(same.innerTensorsCompared == 5);
  CHECK(culpritOf(compare(signature, branches, with(branches, "Relu", "Abs"))) == "u");
  const std::string loop = R"(y = Loop(n, "", x) <body = l (int64 i, bool go, float[4,8] s) => (bool on, float[4,8] r) {
      on = Identity(go)  h = Tanh(s)  r = Add(h, s) }>)";
  CHECK(culpritOf(compare(signature, loop, with(loop, "Tanh", "Erf"))) == "h");
}

TEST_CASE("a pinned or cut copy is compared with that part of its source") {
  const std::string source = "(float[N,6] x) => (float[N,6] y) { a = Tanh(x)  b = Exp(a)  y = Neg(b) }";
  const std::string pinned = "(float[3,6] x) => (float[3,6] y) { a = Tanh(x)  b = Exp(a)  y = Neg(b) }";
  const std::string middle = "(float[N,6] a) => (float[N,6] b) { b = Exp(a) }";
  CHECK(verdictOf(compareGraphs(source, pinned)) ==
        "verified: the second model is pinned, so they were compared only with 'x' at [3,6]");
  CHECK(compareGraphs(pinned, source).status == VerifyStatus::Passed);
  CHECK(verdictOf(compareGraphs(source, middle)) ==
        "verified: the second model is cut, so only the part from 'a' to 'b' was compared");
  CHECK(culpritOf(compareGraphs(source, with(pinned, "Exp", "Sin"))) == "b");
  CHECK(culpritOf(compareGraphs(source, with(middle, "Exp", "Sin"))) == "b");
  CHECK(compareGraphs(source, pinned, {.keepsInterface = true}).interfaceChanges.size() == 1);
  CHECK(compareGraphs(source, with(pinned, "float[3,6] x", "float[3,6] x, float[1] unused")).status ==
        VerifyStatus::Failed);
}

TEST_CASE("random operators draw the same numbers on both sides") {
  CHECK(compare(kPlain, "r = RandomNormalLike(x) y = Add(x, r)", "r = RandomNormalLike(x) y = Add(r, x)").status ==
        VerifyStatus::Passed);
}

TEST_CASE("random operators are paired by their order where their names differ") {
  const std::string first = "r = RandomNormalLike(x) s = RandomNormalLike(x) y = Sub(r, s)";
  const std::string second = "p = RandomNormalLike(x) q = RandomNormalLike(x) y = Sub(p, q)";
  CHECK(verdictOf(compare(kPlain, first, second)) == "verified");
  CHECK(compare(kPlain, first, with(second, "(p, q)", "(q, p)")).status == VerifyStatus::Failed);
}

TEST_CASE("logits that are only shifted do not fail, though they keep their name") {
  const std::string first = "l = Sin(x) y = Softmax(l)";
  CHECK(compare(kPlain, first, "s = Sin(x) l = Add(s, two) y = Softmax(l)").status == VerifyStatus::Passed);
  CHECK(culpritOf(compare(kPlain, first, "s = Sin(x) l = Mul(s, two) y = Softmax(l)")) == "l");
}

TEST_CASE("a tolerance that the user gives is final") {
  const std::string signature = "(float[4,8] x) => (float[4,8] y) <float k = {1.00002}>";
  CHECK(compare(signature, "y = Identity(x)", "y = Mul(x, k)").status == VerifyStatus::Passed);
  CHECK(compare(signature, "y = Identity(x)", "y = Mul(x, k)", {.tolerance = {.rtol = 1e-6}}).status ==
        VerifyStatus::Failed);
}

TEST_CASE("a flipped rounding may grow, but an error beside it still shows") {
  const std::string signature =
      "(float[200,200] x) => (float[200,200] y) <float big = {3000}, float three = {3}, float rest = {1000}>";
  const std::string first = "a = Mul(x, big) r = Floor(a) y = Sin(r)",
                    reordered = "t = Mul(x, three) a = Mul(t, rest) r = Floor(a) ";
  const auto drifted = compare(signature, first, reordered + "y = Sin(r)");
  CHECK(verdictOf(drifted).starts_with("partial: rounding makes the models drift apart from 'r' on"));
  CHECK(drifted.outputs[0].noise > 0);
  CHECK(culpritOf(compare(signature, first, reordered + "y = Cos(r)")) == "y");
  CHECK(compare(signature, first, reordered + "y = Sin(r)", {.tolerance = {.atol = 1e-3}}).status ==
        VerifyStatus::Failed);
}

TEST_CASE("the regions around an unknown operator are compared on their own") {
  const std::string first = "a = Add(x, x) c = my.Op(a) y = Relu(c)";
  const auto result = compare(kPlain, first, "b = Mul(x, two) c = my.Op(b) y = Max(c, zero)");
  CHECK(verdictOf(result) == "partial: my.Op cannot run here and was bypassed");
  CHECK(result.bypassedOperators == Strings{"my.Op"});
  CHECK(compare(kPlain, first, "b = Mul(x, half) c = my.Op(b) y = Relu(c)").status == VerifyStatus::Failed);
  CHECK(compare(kPlain, first, "a = Add(x, x) c = my.Op(a) y = Abs(c)").status == VerifyStatus::Failed);
  CHECK(compare(kPlain, first, "a = Add(x, x) c = my.Op<k=1>(a) y = Relu(c)").status == VerifyStatus::Failed);
}

TEST_CASE("half precision loosens only what it goes into") {
  const std::string signature = "(float[4,8] x) => (float[4,8] y, bfloat16[4,8] z) <float more = {1.02}>";
  CHECK(culpritOf(compare(signature, "y = Identity(x) z = Cast<to=16>(x)", "y = Mul(x, more) z = Cast<to=16>(x)")) ==
        "y");
}

TEST_CASE("an overflow that float16 brings in shows") {
  const std::string signature = "(float[4,8] x) => (float[4,8] y) <float k = {300}>";
  const std::string halves = "s = Mul(x, k) h = Cast<to=10>(s) ", back = " y = Cast<to=1>(r)";
  CHECK(compare(signature, "s = Mul(x, k) y = Abs(s)", halves + "r = Abs(h)" + back).status == VerifyStatus::Passed);
  CHECK(compare(signature, "s = Mul(x, k) y = Abs(s)", halves + "m = Mul(h, h) r = Sqrt(m)" + back).status ==
        VerifyStatus::Failed);
}

TEST_CASE("a changed interface is reported") {
  LoadedModel a = parse("(float[N] x) => (float[N] y) { y = Neg(x) }"),
              b = parse("(float[2] x) => (float[2] z) { z = Neg(x) }");
  const VerifyResult result = verifyLoaded(a, b, {});
  CHECK(result.status == VerifyStatus::Failed);
  CHECK(result.interfaceChanges ==
        Strings{"input 'x' was float[N] and is now float[2]", "output 'y' is gone", "output 'z' is new"});
}

TEST_CASE("generated indices lie within their table, and masks hold zeros and ones") {
  LoadedModel loaded =
      parse(R"((int64[B,T] ids, int64[B,T] attention_mask, float[5,2] table) => (float[?,2] y) <int64[1] flat = {-1}> {
      r = Reshape(ids, flat)  y = Gather(table, r) })");
  inferFacts(loaded.model, nullptr);
  const Feed feed = SampleGenerator(loaded.model, {.shapes = {{"ids", {3, 50}}}}).generate().feed;
  const Ints ids = feed.at("ids").tensor.toInts(), mask = feed.at("attention_mask").tensor.toInts();
  CHECK(*std::min_element(ids.begin(), ids.end()) == 0);
  CHECK(*std::max_element(ids.begin(), ids.end()) == 4);
  REQUIRE(mask.size() == 150);
  CHECK(mask.front() == 1);
  CHECK(mask.back() == 0);
}
