#include "passes/match/arithmetic.h"

#include <array>

namespace onnxfold::pattern {
namespace {

using namespace match;

using Next = Pattern::Next;
/// The coefficients of x to the powers 0 to 3.
using Cubic = std::array<double, 4>;

/// coefficient * factors[0] * factors[1] * …
struct Product {
  double coefficient = 1;
  Operands factors;
};

/// scale * input + shift.
struct Line {
  const Value* input = nullptr;
  double scale = 1, shift = 0;
};

constexpr int kMaxDepth = 6;

const Node* ownProducer(const Value& value) { return value.soleUser() != nullptr ? value.producer() : nullptr; }

void multiplyBy(Product& product, const Value& value, int depth);

bool multiplyBy(Product& product, const Node& node, int depth) {
  if (const std::optional<ScalarOperation> step = scaling(node)) {
    product.coefficient *= step->number;
    multiplyBy(product, *step->operand, depth + 1);
    return true;
  }
  if (!node.is(Op::Mul) || !hasTrait(node, kElementwise)) return false;
  multiplyBy(product, node.input(0), depth + 1);
  multiplyBy(product, node.input(1), depth + 1);
  return true;
}

void multiplyBy(Product& product, const Value& value, int depth) {
  const Node* node = depth < kMaxDepth ? ownProducer(value) : nullptr;
  if (node == nullptr || !multiplyBy(product, *node, depth)) product.factors.push_back(&value);
}

/// Goes back by one node, if that is linear.
bool stepBack(Line& linear, const Node& node) {
  if (const std::optional<ScalarOperation> step = scaling(node)) {
    linear = {step->operand, linear.scale * step->number, linear.shift};
    return true;
  }
  if (node.is(Op::Neg)) {
    linear = {&node.input(0), -linear.scale, linear.shift};
    return true;
  }
  const auto step = node.is(Op::Add) || node.is(Op::Sub) ? scalarOperation(node) : std::nullopt;
  // A shift that leaves no fraction may be there to round.
  if (!step || std::abs(step->number) * epsilon(node.output().type()) >= 0.5) return false;
  const bool negatesNumber = node.is(Op::Sub) && !step->numberFirst,
             negatesOperand = node.is(Op::Sub) && step->numberFirst;
  linear = {step->operand, negatesOperand ? -linear.scale : linear.scale,
            linear.shift + linear.scale * (negatesNumber ? -step->number : step->number)};
  return true;
}

Line extended(Line linear) {
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    const Node* node = ownProducer(*linear.input);
    if (node == nullptr || !stepBack(linear, *node)) break;
  }
  return linear;
}

std::optional<Cubic> times(const std::optional<Cubic>& a, const std::optional<Cubic>& b) {
  if (!a || !b) return std::nullopt;
  Cubic result{};
  for (size_t i = 0; i < result.size(); ++i) {
    for (size_t j = 0; j < result.size(); ++j) {
      if ((*a)[i] == 0 || (*b)[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += (*a)[i] * (*b)[j];
    }
  }
  return result;
}

std::optional<Cubic> asCubic(const Value& value, const Value& x, int depth) {
  if (&value == &x) return Cubic{0, 1};
  if (const std::optional<double> number = scalarOf(value)) {
    return value.constant()->rank() <= x.rank().value_or(0) ? std::optional(Cubic{*number}) : std::nullopt;
  }
  const Node* node = depth < kMaxDepth ? ownProducer(value) : nullptr;
  if (node == nullptr || node->inputCount() != 2 || !hasTrait(*node, kElementwise)) return std::nullopt;
  std::optional<Cubic> a = asCubic(node->input(0), x, depth + 1);
  const std::optional<Cubic> b = a ? asCubic(node->input(1), x, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (node->is(Op::Mul)) return times(a, b);
  if (node->is(Op::Div) && node->constantInput(1) != nullptr) return times(a, Cubic{1 / (*b)[0]});
  if (node->is(Op::Pow) && b == Cubic{2}) return times(a, a);
  if (node->is(Op::Pow) && b == Cubic{3}) return times(a, times(a, a));
  if (!node->is(Op::Add)) return std::nullopt;
  for (size_t i = 0; i < a->size(); ++i) (*a)[i] += (*b)[i];
  return a;
}

bool matchLinear(const Line& line, ElementType type, const std::array<Pattern, 3>& parts, Match& match,
                 const Next& next) {
  return parts[0].matches(*line.input, match, [&] {
    return parts[1].matches(line.scale, type, match, [&] { return parts[2].matches(line.shift, type, match, next); });
  });
}

std::vector<Op> rootsAround(const Pattern& inner, std::vector<Op> own) {
  own.insert(own.end(), inner.roots().begin(), inner.roots().end());
  return inner.roots().empty() ? inner.roots() : own;
}

}  // namespace

Pattern Scaled(const Pattern& input, const Pattern& factor) {
  return {rootsAround(input, {Op::Mul, Op::Div}), [=](const Value& value, Match& match, const Next& next) {
            const ScaledValue scaled = withoutScalings(value);
            return input.matches(*scaled.value, match,
                                 [&] { return factor.matches(scaled.factor, value.type(), match, next); });
          }};
}

Pattern Linear(const Pattern& input, const Pattern& scale, const Pattern& shift) {
  return {rootsAround(input, {Op::Mul, Op::Div, Op::Add, Op::Sub, Op::Neg}),
          [parts = std::array{input, scale, shift}](const Value& value, Match& match, const Next& next) {
            Line line{&value};
            if (value.producer() != &match.root() || stepBack(line, match.root())) line = extended(line);
            return matchLinear(line, value.type(), parts, match, next);
          }};
}

Pattern Gated(const Pattern& input, const Pattern& gate, const Pattern& scale, const Pattern& shift) {
  return {{Op::Mul, Op::Div},
          [input, parts = std::array{gate, scale, shift}](const Value& value, Match& match, const Next& next) {
            Product product;
            const bool isOwn = value.producer() == &match.root() || value.soleUser() != nullptr;
            if (isOwn && isFloatOrHalf(value.type())) multiplyBy(product, *value.producer(), 0);
            for (size_t side = 0; side < 2 && product.factors.size() == 2; ++side) {
              Line line = extended({product.factors[side]});
              line = {line.input, line.scale * product.coefficient, line.shift * product.coefficient};
              const Next rest = [&] { return matchLinear(line, value.type(), parts, match, next); };
              if (input.matches(*product.factors[1 - side], match, rest)) return true;
            }
            return false;
          }};
}

Pattern Polynomial(const Pattern& x, const Pattern& first, const Pattern& second, const Pattern& third) {
  return {{}, [=](const Value& value, Match& match, const Next& next) {
            const std::optional<Cubic> cubic = match.find(x) != nullptr ? asCubic(value, match[x], 0) : std::nullopt;
            return cubic && (*cubic)[0] == 0 && first.matches((*cubic)[1], value.type(), match, [&] {
              return second.matches((*cubic)[2], value.type(), match,
                                    [&] { return third.matches((*cubic)[3], value.type(), match, next); });
            });
          }};
}

}  // namespace onnxfold::pattern
