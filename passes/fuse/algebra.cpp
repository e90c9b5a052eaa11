#include "passes/fuse/algebra.h"

namespace onnxfold::fuse {
namespace {

using namespace match;

constexpr int kDeepest = 6;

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
  const Node* node = depth < kDeepest ? ownProducer(value) : nullptr;
  if (node == nullptr || !multiplyBy(product, *node, depth)) product.factors.push_back(&value);
}

/// Goes back by one node, if that is linear.
bool stepBack(Linear& linear, const Node& node) {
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

Linear extended(Linear linear) {
  for (int depth = 0; depth < kDeepest; ++depth) {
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
  const Node* node = depth < kDeepest ? ownProducer(value) : nullptr;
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

}  // namespace

Product Product::of(const Node& root) {
  Product product;
  multiplyBy(product, root, 0);
  return product;
}

Linear Linear::of(const Value& value) { return extended({&value}); }

Linear Linear::of(const Node& root) {
  Linear linear{&root.output()};
  return stepBack(linear, root) ? extended(linear) : linear;
}

std::optional<Cubic> asCubic(const Value& value, const Value& x) { return asCubic(value, x, 0); }

bool hasCoefficients(const std::optional<Cubic>& cubic, const Cubic& wanted, ElementType type) {
  for (size_t i = 0; cubic && i < wanted.size(); ++i) {
    if (!match::isAbout((*cubic)[i], wanted[i], type)) return false;
  }
  return cubic.has_value();
}

}  // namespace onnxfold::fuse
