#include <catch2/catch_test_macros.hpp>

#include "tests/verify/pairs.h"

using namespace onnxfold;
using namespace onnxfold::test;

TEST_CASE("small scores are held to their own scale, along whichever axis they join large boxes") {
  for (const std::string axis : {"0", "1"}) {
    const std::string signature =
        "(float[30,30] x) => (float[?,?] y) <float pixels = {1000}, float low = {0.01}, float lower = {0.0099}>";
    const std::string body = "s = Sigmoid(x)  b = Mul(s, pixels)  p = Mul(s, low)  y = Concat<axis=" + axis + ">(b, p)";
    CHECK(culpritOf(compare(signature, body,
                            with(with(body, "p = Mul(s, low)", "q = Mul(s, lower)"), "b, p", "b, q"))) == "y");
  }
}

TEST_CASE("small scores are held to their own scale in a flat vector too") {
  const std::string signature =
      "(float[200] x) => (float[400] y) <float pixels = {1000}, float low = {0.01}, float lower = {0.009}>";
  const std::string boxes = "s = Sigmoid(x)  b = Mul(s, pixels) ";
  CHECK(culpritOf(compare(signature, boxes + "p = Mul(s, low)  y = Concat<axis=0>(b, p)",
                          boxes + "q = Mul(s, lower)  y = Concat<axis=0>(b, q)")) == "y");
}

TEST_CASE("a column that is all rounding raises no alarm, and hides no error beside it") {
  const std::string signature =
      "(float[40,3] x) => (float[40,6] y) <float third = {0.333333343}, float three = {3}, float more = {1.001}>";
  const std::string first = "a = Mul(x, third)  b = Mul(a, three)  d = Sub(b, x)  y = Concat<axis=1>(x, d)";
  const std::string second = "e = Div(x, three)  f = Add(e, e)  g = Add(f, e)  h = Sub(g, x)  y = Concat<axis=1>(x, h)";
  CHECK(verdictOf(compare(signature, first, second)) == "verified");
  CHECK(verdictOf(compare(signature, first, with(with(second, "h =", "d ="), "x, h", "x, d"))) == "verified");
  CHECK(culpritOf(compare(signature, first, "m = Mul(x, more)" + with(second, "(x, h)", "(m, h)"))) == "y");
}

TEST_CASE("rounding that a model magnifies is drift, and an error inside it is still found") {
  // Each step of this map doubles a difference or more.
  const auto chaos = [](const std::string& first, const std::string& middle) {
    std::string body = first;
    for (int i = 0; i < 12; ++i)
      body += cat(" m", i, " = Mul(t", i, ", three) t", i + 1, " = ", i == 9 ? middle : "Sin", "(m", i, ')');
    return body + " y = Neg(t12)";
  };
  const std::string signature =
      "(float[64,64] x) => (float[64,64] y) <float three = {3}, float seven = {7}, float both = {21}>";
  const std::string first = chaos("t0 = Mul(x, both)", "Sin"), regrouped = "s = Mul(x, seven) t0 = Mul(s, three)";
  CHECK(verdictOf(compare(signature, first, chaos(regrouped, "Sin")))
            .starts_with("partial: rounding makes the models drift apart"));
  CHECK(culpritOf(compare(signature, first, chaos(regrouped, "Tanh"))) == "t10");
}

TEST_CASE("a tensor that the second model only branches off to does not start its rounding afresh") {
  // The second model's main path has names of its own, and meets the shared ones only in the sum.
  const auto chaos = [](const std::string& start, const std::string& own) {
    std::string body = start, sum = "z = Sum(x";
    for (int i = 0; i < 12; ++i) {
      body += cat(' ', own, 'm', i, " = Mul(", own, 't', i, ", three) ", own, 't', i + 1, " = Sin(", own, 'm', i, ')');
      if (!own.empty()) body += cat(" m", i, " = Identity(", own, 'm', i, ')');
      if (i < 2 || i == 11) sum += cat(", m", i);
    }
    return cat(body, " y = Neg(", own, "t12) ", sum, ')');
  };
  const std::string signature =
      "(float[64,64] x) => (float[64,64] y, float[64,64] z) <float three = {3}, float seven = {7}, float both = {21}>";
  CHECK(
      verdictOf(compare(signature, chaos("t0 = Mul(x, both)", ""), chaos("s = Mul(x, seven) bt0 = Mul(s, three)", "b")))
          .starts_with("partial: rounding makes the models drift apart"));
}

TEST_CASE("another factor before a Floor is no drift, even where no inner name is shared") {
  const std::string signature =
      "(float[50,80] x) => (int32[50,80] y) <float k = {2000}, float other = {2001}, float a = {40}, float b = {50}>";
  const std::string first = "p = Mul(x, k)  q = Floor(p)  y = Cast<to=6>(q)",
                    tail = "  v = Floor(u)  y = Cast<to=6>(v)";
  CHECK(culpritOf(compare(signature, first, "u = Mul(x, other)" + tail)) == "y");
  CHECK(compare(signature, first, "t = Mul(x, a)  u = Mul(t, b)" + tail).status == VerifyStatus::Passed);
}

TEST_CASE("a mask's large numbers are no noise to hide behind") {
  const std::string signature = R"((float[2,24] x, float[2,24] mask) => (float[2,24] y)
      <float one = {1}, float huge = {-1.234567e30}, float more = {1.01}>)";
  const std::string head = "o = Sub(one, mask)  m = Mul(o, huge) ";
  CHECK(culpritOf(compare(signature, head + "y = Add(x, m)", head + "z = Mul(x, more)  y = Add(z, m)")) == "y");
}

TEST_CASE("an overflow shows between two float16 models") {
  const std::string signature = "(float16[8,8] x) => (float16[8,8] y) <float k = {500}>";
  const std::string wide = "f = Cast<to=1>(x)  s = Mul(f, k)  q = Mul(s, s)  r = Sqrt(q)  y = Cast<to=10>(r)";
  const std::string narrow = "h = Cast<to=10>(k)  t = Mul(x, h)  ";
  CHECK(compare(signature, wide, narrow + "u = Mul(t, t)  y = Sqrt(u)").status == VerifyStatus::Failed);
  CHECK(compare(signature, wide, narrow + "y = Abs(t)").status == VerifyStatus::Passed);
}

TEST_CASE("float16 is tried on large inputs too") {
  const std::string signature = "(float16[8,8] x) => (float16[8,8] y) <float k = {30}>";
  const std::string head = "h = Cast<to=10>(k)  t = Mul(x, h)  ";
  CHECK(compare(signature, head + "y = Abs(t)", head + "u = Mul(t, t)  y = Sqrt(u)").status == VerifyStatus::Failed);
}

TEST_CASE("the scores of a flattened float16 table are held to their own scale") {
  const std::string signature = "(float16[50,4] b, float16[50,1] l) => (float16[1,250] y) <float pixels = {900}>";
  const std::string boxes = "k = Cast<to=10>(pixels)  t = Sigmoid(b)  m = Mul(t, k) ";
  CHECK(culpritOf(compare(signature, boxes + "s = Sigmoid(l)  c = Concat<axis=1>(m, s)  y = Flatten<axis=0>(c)",
                          boxes + "h = HardSigmoid(l)  d = Concat<axis=1>(m, h)  y = Flatten<axis=0>(d)")) == "y");
}

TEST_CASE("a step of a Floor is an error however large the numbers are") {
  const std::string signature = "(float[64,64] x) => (float[64,64] y) <float k = {20000}>";
  CHECK(culpritOf(compare(signature, "a = Add(x, k)  y = Floor(a)", "a = Add(x, k)  y = Round(a)")) == "y");
}

TEST_CASE("what goes into a Floor counts even where the Floor hides it") {
  const std::string signature = "(float[1] x) => (float[1] y) <float k = {9}, float other = {9.02}>";
  CHECK(culpritOf(compare(signature, "a = Mul(x, k)  y = Floor(a)", "a = Mul(x, other)  y = Floor(a)")) == "a");
}

TEST_CASE("a conversion to float16 may drift a little, but not by all that float16's noise would explain") {
  const auto convertedAt = [](const std::string& offset) {
    return compare(cat("(float[32,32] x) => (float[32,32] y) <float k = {", offset, "}>"),
                   "a = Add(x, k)  y = Sub(a, k)",
                   "h = Cast<to=10>(x)  l = Cast<to=10>(k)  b = Add(h, l)  c = Sub(b, l)  y = Cast<to=1>(c)");
  };
  CHECK(verdictOf(convertedAt("50")).starts_with("partial: rounding makes the models drift apart"));
  CHECK(convertedAt("600").status == VerifyStatus::Failed);
}
