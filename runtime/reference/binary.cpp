#include <cmath>

#include "core/ops/math_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    require(base != 0, "0 has no negative power");
    return base == 1 || base == -1 ? (exponent % 2 != 0 ? base : 1) : 0;
  }
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base = wrappingMul(base, base)) {
    if ((exponent & 1) != 0) result = wrappingMul(result, base);
  }
  return result;
}

}  // namespace

double Operation::operator()(double a, double b) const {
  switch (op_) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Pow: return b == 2 ? a * a : std::pow(a, b);
    case Op::Mod: {
      const double rest = std::fmod(a, b);
      if (params_.fmod) return rest;
      return rest == 0 ? std::copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Op::Max: return largerOf(a, b);
    case Op::Min: return smallerOf(a, b);
    case Op::PRelu: return a < 0 ? a * b : a;
    case Op::Equal: return a == b;
    case Op::Less: return a < b;
    case Op::LessOrEqual: return a <= b;
    case Op::Greater: return a > b;
    case Op::GreaterOrEqual: return a >= b;
    default: badInput("the inputs must hold integers or bools");
  }
}

int64_t Operation::divide(int64_t a, int64_t b) const {
  require(b != 0, "an integer is divided by 0");
  if (isUnsigned_) return static_cast<uint64_t>(a) / static_cast<uint64_t>(b);
  require(a != INT64_MIN || b != -1, "the quotient overflows 64 bits");
  return a / b;
}

int64_t Operation::remainder(int64_t a, int64_t b) const {
  require(b != 0, "an integer is divided by 0");
  if (isUnsigned_) return static_cast<uint64_t>(a) % static_cast<uint64_t>(b);
  const int64_t rest = b == -1 ? 0 : a % b;
  return !params_.fmod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t Operation::operator()(int64_t a, int64_t b) const {
  const auto bits = static_cast<uint64_t>(a);
  switch (op_) {
    case Op::Add: return wrappingAdd(a, b);
    case Op::Sub: return bits - static_cast<uint64_t>(b);
    case Op::Mul: return wrappingMul(a, b);
    case Op::Div: return divide(a, b);
    case Op::Pow: return power(a, b);
    case Op::Mod: return remainder(a, b);
    case Op::Max: return less(a, b) ? b : a;
    case Op::Min: return less(b, a) ? b : a;
    case Op::PRelu: return less(a, 0) ? wrappingMul(a, b) : a;
    case Op::Equal: return a == b;
    case Op::Less: return less(a, b);
    case Op::LessOrEqual: return !less(b, a);
    case Op::Greater: return less(b, a);
    case Op::GreaterOrEqual: return !less(a, b);
    case Op::BitShift: {
      const bool isTooFar = b < 0 || b >= 64;
      if (!params_.shiftLeft && !isUnsigned_) return a >> (isTooFar ? 63 : b);
      return isTooFar ? 0 : params_.shiftLeft ? bits << b : bits >> b;
    }
    case Op::And:
    case Op::BitwiseAnd: return a & b;
    case Op::Or:
    case Op::BitwiseOr: return a | b;
    default: return a ^ b;
  }
}

namespace {

Tensor apply(Op op, const BinaryParams& params, const Tensor& a, const Tensor& b, ElementType type) {
  if (op != Op::Pow) requireSameType(a, b);
  const Operation operation(op, a.type(), params);
  return isIntegral(a.type()) && isIntegral(b.type()) ? mapElements<int64_t>(type, operation, a, b)
                                                      : mapElements<double>(type, operation, a, b);
}

/// The second input, shaped for today's broadcasting.
Tensor alignedOperand(const Call& call, const BinaryParams& params) {
  const Tensor& b = call.input(1);
  if (call.node().opset() >= 7) return b;
  // Below opset 7 the result has the first input's shape.
  const Shape& shape = call.input(0).shape();
  if (b.size() == 1) return b.reshaped({});
  if (!params.legacyAxis) return fitting(b, shape);
  const int64_t trailing = call.input(0).rank() - *params.legacyAxis - b.rank();
  require(*params.legacyAxis >= 0 && trailing >= 0, "the shape ", b.shape(), " does not fit at axis ",
          *params.legacyAxis);
  return fitting(b.reshaped(joined(b.shape(), Shape(trailing, 1))), shape);
}

void binary(Call& call) {
  const auto params = call.params<BinaryParams>();
  const bool isLogical = call.is(Op::And) || call.is(Op::Or) || call.is(Op::Xor);
  require(!isLogical || call.input(0).type() == ElementType::Bool, "the inputs must hold bools");
  call.give(apply(call.op(), params, call.input(0), alignedOperand(call, params), call.input(0).type()));
}

void bitwise(Call& call) { call.give(arithmetic(call.op(), call.input(0), call.input(1))); }

Tensor equalStrings(const Tensor& a, const Tensor& b) {
  requireSameType(a, b);
  const auto equal = [&](int64_t i, int64_t j) { return a.strings()[i] == b.strings()[j]; };
  return mapElements<int64_t>(ElementType::Bool, equal, offsetsOf(a.shape()), offsetsOf(b.shape()));
}

void compare(Call& call) {
  const auto params = call.params<BinaryParams>();
  const Tensor& a = call.input(0);
  const Tensor b = alignedOperand(call, params);
  const bool isText = call.is(Op::Equal) && a.type() == ElementType::String;
  call.give(isText ? equalStrings(a, b) : apply(call.op(), params, a, b, ElementType::Bool));
}

void variadic(Call& call) {
  const Op op = call.is(Op::Sum) || call.is(Op::Mean) ? Op::Add : call.op();
  Tensor result = call.input(0);
  for (const Tensor& next : call.tensors(1)) result = arithmetic(op, result, next);
  if (call.is(Op::Mean)) {
    const auto count = static_cast<double>(call.inputCount());
    result = mapElements(result.type(), [=](double sum) { return sum / count; }, result);
  }
  call.give(result);
}

void prelu(Call& call) {
  const Tensor& x = call.input(0);
  const bool perChannel = call.params<PReluParams>().slopePerChannel;
  const Tensor slope = perChannel ? alongAxis(call.input(1), x.shape(), 1) : call.input(1);
  call.give(arithmetic(Op::PRelu, x, fitting(slope, x.shape())));
}

void where(Call& call) { call.give(choose(call.input(0), call.input(1), call.input(2))); }

}  // namespace

Tensor arithmetic(Op op, const Tensor& a, const Tensor& b) { return apply(op, {}, a, b, a.type()); }

void addBinaryKernels(KernelTable& table) {
  using enum Op;
  table.add({Add, Sub, Mul, Div, Pow, Mod, BitShift, And, Or, Xor}, binary);
  table.add({BitwiseAnd, BitwiseOr, BitwiseXor}, bitwise);
  table.add({Equal, Less, LessOrEqual, Greater, GreaterOrEqual}, compare);
  table.add({Sum, Mean, Max, Min}, variadic);
  table.add({PRelu}, prelu);
  table.add({Where}, where);
}

}  // namespace onnxfold::reference
