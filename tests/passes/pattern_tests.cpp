#include <catch2/catch_test_macros.hpp>
#include <utility>

#include "passes/fuse/fuse.h"
#include "passes/rewrite.h"
#include "tests/passes/text_case.h"

namespace onnxfold::fuse {
namespace {

/// The number of rewrites, and then the reason of each near miss.
std::string outcomeOf(const Rule& rule, const std::string& nodes, const std::string& opset = "18") {
  test::TextCase test{.before =
                          "g (float[2] x, float[2] u) => (float[2] y) <float zero = {0}, float three = {3}, "
                          "float six = {6}, float[1,1] wide = {3}> {" +
                          nodes + "}"};
  test.headers["opset"] = {opset};
  const Pass pass{.name = "trial", .rules = {rule}};
  RewriteOptions options = test.options();
  options.only = {"trial"};
  options.extraPasses = {&pass};
  Model model = test.original();
  const Journal journal = rewrite(model, options);
  std::string outcome = cat(journal.rewriteCount);
  for (const NearMiss& nearMiss : journal.nearMisses) outcome += "; " + nearMiss.reason;
  return outcome;
}

}  // namespace

TEST_CASE("a pattern matches its formula, and nothing else") {
  const Pattern x;
  const Rule rule = fusion("hard-swish", Div(Mul(x, Clip(Add(x, 3), 0, 6)), 6), becomes(Op::HardSwish, {x}));
  const std::string end = " c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six)";
  CHECK(outcomeOf(rule, "a = Add(x, three)" + end) == "1");
  CHECK(outcomeOf(rule, "a = Add(three, x)  c = Clip(a, zero, six)  m = Mul(c, x)  y = Div(m, six)") == "1");
  CHECK(outcomeOf(rule, "a = Add(x, three)  c = Clip<min=0.0, max=6.0>(a)  m = Mul(x, c)  y = Div(m, six)", "10") ==
        "0; HardSwish needs --opset 14");
  CHECK(outcomeOf(rule, "a = Add(u, three)" + end) == "0");
  CHECK(outcomeOf(rule, "a = Add(x, six)" + end) == "0");
  CHECK(outcomeOf(rule, "a = Add(x, wide)  c = Clip(a, zero, six)  m = Mul(x, c)  z = Div(m, six)  y = Squeeze(z)") ==
        "0");
  CHECK(outcomeOf(rule, "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(six, m)") == "0");
}

TEST_CASE("an inner value may have another reader only if the pattern shares it") {
  const Pattern x;
  const std::string nodes = "a = Abs(x)  s = Add(a, three)  d = Div(x, s)  y = Add(d, a)";
  const Rewrite softsign = becomes(Op::Softsign, {x});
  CHECK(outcomeOf(fusion("own", Div(x, Add(Abs(x), 3)), softsign), nodes) == "0; 'a' has another reader");
  CHECK(outcomeOf(fusion("shared", Div(x, Add(Abs(x).shared(), 3)), softsign), nodes) == "1");
}

TEST_CASE("a variable does not stand for a node that the pattern replaces") {
  const Pattern x, other;
  const Rule rule = fusion("own", Mul(Abs(x), other), becomes(Op::Div, {x, other}));
  CHECK(outcomeOf(rule, "a = Abs(x)  y = Mul(a, u)") == "1");
  CHECK(outcomeOf(rule, "a = Abs(x)  y = Mul(a, a)") == "0");
}

TEST_CASE("a rewrite that refuses one reading is offered the next") {
  const Pattern kept, dropped;
  const Rule rule = fusion("second", Max(kept, dropped), [=](const Match& match, Patch& patch) {
    return match[kept].name() == "u" ? patch.replace(match.root(), patch.add(Op::Relu, {&match[kept]}))
                                     : miss(match.root(), "not u");
  });
  CHECK(outcomeOf(rule, "y = Max(x, u)") == "1");
  CHECK(outcomeOf(rule, "y = Max(x, x)") == "0; not u");
  CHECK(outcomeOf(rule, "y = Max(u, x, x)") == "0");
}

TEST_CASE("each run has its own copy of a rule's state") {
  const Rule once{"once", {Op::Neg}, [fired = false](const Node& node, Patch& patch) mutable {
                    return std::exchange(fired, true) ? noMatch() : patch.replace(node, node.input(0));
                  }};
  for (int run = 0; run < 2; ++run) CHECK(outcomeOf(once, "a = Neg(x)  b = Neg(a)  y = Abs(b)") == "1");
}

}  // namespace onnxfold::fuse
