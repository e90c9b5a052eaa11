#include <algorithm>

#include "core/ops/ranges.h"
#include "passes/simplify/algebra/neutral.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace algebra {
namespace {

using namespace match;

/// Whether `other` cannot make the result larger than `kept`, whose rank may be unknown.
bool staysWithin(const Value* other, const Value& kept) {
  return other == &kept || other->rank() == 0 || broadcastsInto(*other, kept);
}

Outcome dropNeutralOperand(const Node& node, Patch& patch) {
  const Value* kept = passedOnInput(node);
  if (kept == nullptr) return noMatch();
  const Operands inputs = node.inputs();
  const bool fits =
      sameShape(kept->facts(), node.output().facts()) ||
      std::all_of(inputs.begin(), inputs.end(), [&](const Value* other) { return staysWithin(other, *kept); });
  return fits ? patch.replace(node, *kept) : miss(node, "it changes no value, but may broadcast to a larger shape");
}

Outcome dropInvolution(const Node& node, Patch& patch) {
  const Node* inner = node.input(0).producerIf(node.op());
  return inner != nullptr ? patch.replace(node, inner->input(0)) : noMatch();
}

Outcome dropIdleRounding(const Node& node, Patch& patch) {
  const Node* inner = node.input(0).producer();
  const bool whole = inner != nullptr && (inner->is(Op::Floor) || inner->is(Op::Ceil) || inner->is(Op::Round) ||
                                          (inner->is(Op::Cast) && isInteger(inner->input(0).type())));
  return whole ? patch.replace(node, node.input(0)) : noMatch();
}

Outcome dropIdleAbs(const Node& abs, Patch& patch) {
  return rangeOf(abs.input(0).facts()).low >= 0 ? patch.replace(abs, abs.input(0)) : noMatch();
}

Outcome absorbNegation(const Node& node, Patch& patch) {
  if (!hasTrait(node, kElementwise)) return noMatch();
  if (const Node* negation = soleProducer(node.input(1), Op::Neg)) {
    return patch.replace(node, patch.add(node.is(Op::Add) ? Op::Sub : Op::Add, {&node.input(0), &negation->input(0)}));
  }
  const Node* negation = node.is(Op::Add) ? soleProducer(node.input(0), Op::Neg) : nullptr;
  return negation != nullptr ? patch.replace(node, patch.add(Op::Sub, {&node.input(1), &negation->input(0)}))
                             : noMatch();
}

/// The x of a 1 / x that exists only for one use.
const Value* invertedValue(const Value& value) {
  if (const Node* reciprocal = soleProducer(value, Op::Reciprocal)) return &reciprocal->input(0);
  const Node* division = soleProducer(value, Op::Div);
  const auto operation = division != nullptr ? scalarOperation(*division) : std::nullopt;
  return operation && operation->numberFirst && operation->number == 1 ? operation->operand : nullptr;
}

Outcome reciprocalIntoDiv(const Node& mul, Patch& patch) {
  if (!isFloating(mul.output().type()) || !hasTrait(mul, kElementwise)) return noMatch();
  patch.changesRounding();
  for (const size_t side : {1, 0}) {
    const Value* divisor = invertedValue(mul.input(side));
    if (divisor != nullptr) return patch.replace(mul, patch.add(Op::Div, {&mul.input(1 - side), divisor}));
  }
  return noMatch();
}

Outcome swapWhere(const Node& where, Patch& patch) {
  const Node* negation = where.input(0).producerIf(Op::Not);
  if (negation == nullptr) return noMatch();
  return patch.replace(where, patch.add(Op::Where, {&negation->input(0), &where.input(2), &where.input(1)}));
}

std::optional<Op> oppositeComparison(Op op) {
  switch (op) {
    case Op::Less: return Op::GreaterOrEqual;
    case Op::LessOrEqual: return Op::Greater;
    case Op::Greater: return Op::LessOrEqual;
    case Op::GreaterOrEqual: return Op::Less;
    default: return std::nullopt;
  }
}

Outcome negateComparison(const Node& negation, Patch& patch) {
  const Node* comparison = negation.input(0).producer();
  const auto opposite = comparison != nullptr ? oppositeComparison(comparison->op()) : std::nullopt;
  if (!opposite || negation.input(0).soleUser() == nullptr || !patch.allows(*opposite)) return noMatch();
  if (rangeOf(comparison->input(0).facts()).mayBeNaN || rangeOf(comparison->input(1).facts()).mayBeNaN) {
    return miss(negation, "with a NaN, the opposite comparison is false too");
  }
  const ElementType type = comparison->input(0).type();
  const bool runsEverywhere = type == ElementType::Int64 || type == ElementType::Int32 || type == ElementType::Float;
  return runsEverywhere ? patch.replace(negation, patch.add(*opposite, comparison->inputs())) : noMatch();
}

/// An Add, Mul or Div of an integer tensor and one number. A Sub counts as an Add.
struct IntegerStep {
  static std::optional<IntegerStep> of(const Node& node) {
    const bool arithmetic = node.is(Op::Add) || node.is(Op::Sub) || node.is(Op::Mul) || node.is(Op::Div);
    const auto operation = arithmetic && isInteger(node.output().type()) ? scalarOperation(node) : std::nullopt;
    if (!operation || std::abs(operation->number) >= 0x1p31 ||
        (operation->numberFirst && !hasTrait(node, kCommutative)))
      return std::nullopt;
    const auto number = static_cast<int64_t>(operation->number);
    return node.is(Op::Sub) ? IntegerStep{Op::Add, operation->operand, -number}
                            : IntegerStep{node.op(), operation->operand, number};
  }

  Op op;
  const Value* operand;
  int64_t number;
};

/// Sums and products wrap alike in any order. Divisions by positive numbers cut alike.
Outcome mergeIntegerChain(const Node& node, Patch& patch) {
  const auto outer = IntegerStep::of(node);
  if (!outer || outer->operand->soleUser() == nullptr || outer->operand->producer() == nullptr) return noMatch();
  const auto inner = IntegerStep::of(*outer->operand->producer());
  if (!inner || inner->op != outer->op || !opsetHas(patch, outer->op, Feature::NumpyBroadcast)) return noMatch();
  const ElementType type = node.output().type();
  const int64_t number = outer->op == Op::Add ? inner->number + outer->number : inner->number * outer->number;
  if (outer->op == Op::Div &&
      (inner->number <= 0 || outer->number <= 0 || static_cast<double>(number) > highestValue(type)))
    return noMatch();
  return patch.replace(node,
                       patch.add(outer->op, {inner->operand, &patch.constant(Tensor::ofInts(type, {}, Ints{number}))}));
}

Outcome formLogSoftmax(const Node& log, Patch& patch) {
  const Node* softmax = soleProducer(log.input(0), Op::Softmax);
  if (softmax == nullptr) return noMatch();
  patch.changesRounding();
  return patch.replace(log,
                       patch.addNode({Op::LogSoftmax, softmax->opset(), softmax->inputs(), softmax->attributes()}));
}

}  // namespace
}  // namespace algebra

Pass simplifyArithmeticPass() {
  using enum Op;
  return {.name = "simplify-arithmetic",
          .description = "Removes x + 0, x * 1 and the like, and merges negations, reciprocals and integer steps.",
          .rules = {{"neutral-operand",
                     {Add, Sum, Sub, Mul, Div, Pow, And, Or, Xor, BitwiseOr, BitwiseXor, BitShift, Min, Max, Where},
                     algebra::dropNeutralOperand},
                    {"involution", {Neg, Not, BitwiseNot}, algebra::dropInvolution},
                    {"idle-rounding", {Floor, Ceil, Round}, algebra::dropIdleRounding},
                    {"idle-abs", {Abs}, algebra::dropIdleAbs},
                    {"negation-into-sum", {Add, Sub}, algebra::absorbNegation},
                    {"reciprocal-into-div", {Mul}, algebra::reciprocalIntoDiv},
                    {"not-into-where", {Where}, algebra::swapWhere},
                    {"not-into-comparison", {Not}, algebra::negateComparison},
                    {"integer-chain", {Add, Sub, Mul, Div}, algebra::mergeIntegerChain},
                    {"log-of-softmax", {Log}, algebra::formLogSoftmax}}};
}

}  // namespace onnxfold
