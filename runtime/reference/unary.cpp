#include <cmath>

#include "core/ops/math_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

constexpr double kSqrtHalf = 0.70710678118654752440, kSqrtTwoOverPi = 0.79788456080286535588;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return largerOf(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double clip(double x, double low, double high) { return smallerOf(largerOf(x, low), high); }
double gelu(double x) { return 0.5 * x * std::erfc(-x * kSqrtHalf); }
double tanhGelu(double x) { return x * sigmoid(2 * kSqrtTwoOverPi * (x + 0.044715 * x * x * x)); }

/// These must be exact for all 64 bits.
Tensor integerUnary(Op op, const Tensor& x) {
  const bool isSignedType = isSigned(x.type());
  const auto apply = [=](int64_t value) -> int64_t {
    const bool negative = isSignedType && value < 0;
    switch (op) {
      case Op::Abs: return negative ? wrappingAbs(value) : value;
      case Op::Neg: return wrappingMul(value, -1);
      case Op::Relu: return negative ? 0 : value;
      case Op::Sign: return negative ? -1 : value != 0;
      case Op::Not: return value == 0;
      default: return ~value;
    }
  };
  return mapElements<int64_t>(x.type(), apply, x);
}

void activation(Call& call) {
  call.give(activate(call.params<ActivationParams>(), call.input(0), call.input(0).type()));
}

void anyNumber(Call& call) {
  const Tensor& x = call.input(0);
  call.give(isIntegral(x.type()) ? integerUnary(call.op(), x) : activate({call.op()}, x, x.type()));
}

void bitwise(Call& call) {
  require(isIntegral(call.input(0).type()), "the input must hold integers or bools");
  require(!call.is(Op::Not) || call.input(0).type() == ElementType::Bool, "the input must hold bools");
  call.give(integerUnary(call.op(), call.input(0)));
}

void clipTensor(Call& call) {
  Tensor x = call.input(0);
  if (!call.has(1) && !call.has(2) && isFloating(x.type())) return activation(call);
  if (call.has(1)) x = arithmetic(Op::Max, x, call.scalar(1));
  if (call.has(2)) x = arithmetic(Op::Min, x, call.scalar(2));
  call.give(x);
}

void isNaN(Call& call) {
  call.give(mapElements(ElementType::Bool, [](double x) { return std::isnan(x); }, call.input(0)));
}

void isInf(Call& call) {
  const auto params = call.params<IsInfParams>();
  const auto test = [=](double x) { return std::isinf(x) && (x < 0 ? params.negative : params.positive); };
  call.give(mapElements(ElementType::Bool, test, call.input(0)));
}

void biasGelu(Call& call) {
  const Tensor& x = call.input(0);
  const auto function = call.is(Op::FastGelu) ? tanhGelu : gelu;
  const auto apply = [=](double value, double bias) { return function(value + bias); };
  call.give(mapElements(x.type(), apply, x, fitting(call.inputOr(1, 0), x.shape())));
}

}  // namespace

double activate(const ActivationParams& function, double x) {
  const double alpha = function.alpha, beta = function.beta;
  switch (function.op) {
    case Op::Abs: return std::abs(x);
    case Op::Acos: return std::acos(x);
    case Op::Acosh: return std::acosh(x);
    case Op::Asin: return std::asin(x);
    case Op::Asinh: return std::asinh(x);
    case Op::Atan: return std::atan(x);
    case Op::Atanh: return std::atanh(x);
    case Op::Ceil: return std::ceil(x);
    case Op::Celu: return largerOf(x, 0) + smallerOf(alpha * std::expm1(x / alpha), 0);
    case Op::Clip: return clip(x, alpha, beta);
    case Op::Cos: return std::cos(x);
    case Op::Cosh: return std::cosh(x);
    case Op::Elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Op::Erf: return std::erf(x);
    case Op::Exp: return std::exp(x);
    case Op::Expm1: return std::expm1(x);
    case Op::Floor: return std::floor(x);
    case Op::Gelu: return alpha != 0 ? tanhGelu(x) : gelu(x);
    case Op::HardSigmoid: return clip(alpha * x + beta, 0, 1);
    case Op::HardSwish: return x * clip(x / 6 + 0.5, 0, 1);
    case Op::Identity: return x;
    case Op::LeakyRelu: return x < 0 ? alpha * x : x;
    case Op::Log: return std::log(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Mish: return x * std::tanh(softplus(x));
    case Op::Mul: return alpha * x + beta;
    case Op::Neg: return -x;
    case Op::QuickGelu:
    case Op::Swish: return x * sigmoid(alpha * x);
    case Op::Reciprocal: return 1 / x;
    case Op::Relu: return largerOf(x, 0);
    case Op::Round: return std::nearbyint(x);
    case Op::Selu: return beta * (x > 0 ? x : alpha * std::expm1(x));
    case Op::Shrink: return x < -beta ? x + alpha : x > beta ? x - alpha : 0;
    case Op::Sigmoid: return sigmoid(x);
    case Op::Sign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case Op::Sin: return std::sin(x);
    case Op::Sinh: return std::sinh(x);
    case Op::Softplus: return softplus(x);
    case Op::Softsign: return x / (1 + std::abs(x));
    case Op::Sqrt: return std::sqrt(x);
    case Op::Tan: return std::tan(x);
    case Op::Tanh: return alpha * std::tanh(beta * x);
    case Op::ThresholdedRelu: return x > alpha ? x : 0;
    default: unsupported("the activation ", opType(function.op), " is not supported");
  }
}

Tensor activate(const ActivationParams& function, const Tensor& x, ElementType type) {
  // Only a recurrent layer's Tanh has constants.
  const ActivationParams scaled = function.op == Op::Tanh ? ActivationParams{Op::Tanh, 1, 1} : function;
  return mapElements(type, [&](double value) { return activate(scaled, value); }, x);
}

void addUnaryKernels(KernelTable& table) {
  using enum Op;
  table.add({Acos, Acosh,    Asin,      Asinh,      Atan,  Atanh, Ceil,        Celu,           Cos,
             Cosh, Elu,      Erf,       Exp,        Floor, Gelu,  HardSigmoid, HardSwish,      LeakyRelu,
             Log,  Mish,     QuickGelu, Reciprocal, Round, Selu,  Shrink,      Sigmoid,        Sin,
             Sinh, Softplus, Softsign,  Sqrt,       Swish, Tan,   Tanh,        ThresholdedRelu},
            activation);
  table.add({Expm1, Log1p}, activation);
  table.add({Abs, Neg, Relu, Sign}, anyNumber);
  table.add({Not, BitwiseNot}, bitwise);
  table.add({Clip}, clipTensor);
  table.add({IsNaN}, isNaN);
  table.add({IsInf}, isInf);
  table.add({MsGelu, BiasGelu, FastGelu}, biasGelu);
}

}  // namespace onnxfold::reference
