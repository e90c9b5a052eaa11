#include "core/ops/elements.h"
#include "core/ops/families.h"
#include "core/ops/nn_params.h"
#include "core/ops/ranges.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

void finish(const OpView& view, Facts& output, ElementType type, std::optional<Dims> shape) {
  output.type = type;
  output.shape = std::move(shape);
  output.range = elementwiseRange(view, type);
  computeElements(view, output);
}

void requireInputs(const OpView& view, size_t count) {
  require(view.inputCount() == count, "it has ", view.inputCount(), " inputs, but takes ", count);
}

/// The type of two inputs that must have the same one.
ElementType commonType(const OpView& view, size_t first, size_t second) {
  requireSameType(view, first, second);
  const ElementType one = view.input(first).type, other = view.input(second).type;
  return one != ElementType::Undefined ? one : other;
}

void requireBools(const OpView& view) {
  const ElementType type = view.input(0).type;
  require(type == ElementType::Bool || type == ElementType::Undefined, "its input must hold bools");
}

void inferUnary(const OpView& view, std::span<Facts> outputs) {
  requireInputs(view, 1);
  if (view.op() == Op::Not) requireBools(view);
  if (!view.attributes().all().empty()) tryRead<ActivationParams>(view);
  const bool tests = view.op() == Op::IsNaN || view.op() == Op::IsInf || view.op() == Op::Not;
  finish(view, outputs[0], tests ? ElementType::Bool : view.input(0).type, view.input(0).shape);
}

void inferClip(const OpView& view, std::span<Facts> outputs) {
  tryRead<ActivationParams>(view);
  requireSameType(view, 0, 1);
  requireSameType(view, 0, 2);
  finish(view, outputs[0], view.input(0).type, view.input(0).shape);
}

void inferCast(const OpView& view, std::span<Facts> outputs) {
  requireInputs(view, view.op() == Op::Cast ? 1 : 2);
  const auto params = tryRead<CastParams>(view);
  finish(view, outputs[0], params ? params->to : ElementType::Undefined, view.input(0).shape);
}

/// Below opset 7 only the second input broadcasts: from an axis on, at the end, or as a single element.
void requireOldBroadcast(const Dims& first, Dims second, std::optional<int64_t> axis) {
  if (!provablyDifferent(product(second), 1)) return;
  if (axis) second.resize(std::max(std::ssize(second), std::ssize(first) - std::max<int64_t>(*axis, 0)), 1);
  requireBroadcastsTo(second, first, "the second input");
}

void finishBinary(const OpView& view, Facts& output, ElementType type) {
  requireInputs(view, 2);
  const auto params = tryRead<BinaryParams>(view);
  if (view.opset() >= 7) {
    finish(view, output, type, broadcastInputs(view, {0, 1}));
  } else {
    if (params && view.input(0).shape && view.input(1).shape)
      requireOldBroadcast(*view.input(0).shape, *view.input(1).shape, params->legacyAxis);
    output = Facts::tensor(type, view.input(0).shape);
  }
}

void inferArithmetic(const OpView& view, std::span<Facts> outputs) {
  finishBinary(view, outputs[0], commonType(view, 0, 1));
}

void inferPow(const OpView& view, std::span<Facts> outputs) { finishBinary(view, outputs[0], view.input(0).type); }

void inferComparison(const OpView& view, std::span<Facts> outputs) {
  requireSameType(view, 0, 1);
  if (view.op() == Op::And || view.op() == Op::Or || view.op() == Op::Xor) requireBools(view);
  finishBinary(view, outputs[0], ElementType::Bool);
}

void inferPRelu(const OpView& view, std::span<Facts> outputs) {
  const Facts &x = view.input(0), &slope = view.input(1);
  if (view.opset() >= 7 && x.shape && slope.shape) requireBroadcastsTo(*slope.shape, *x.shape, "slope");
  setOutput(outputs, 0, commonType(view, 0, 1), x.shape);
}

void inferVariadic(const OpView& view, std::span<Facts> outputs) {
  std::optional<Dims> shape = view.input(0).shape;
  for (size_t i = 1; i < view.inputCount(); ++i) {
    requireSameType(view, 0, i);
    const auto& next = view.input(i).shape;
    shape = shape && next ? std::optional(broadcastShapes(*shape, *next)) : std::nullopt;
  }
  finish(view, outputs[0], view.input(0).type, std::move(shape));
}

void inferWhere(const OpView& view, std::span<Facts> outputs) {
  requireInputs(view, 3);
  const ElementType condition = view.input(0).type;
  require(condition == ElementType::Bool || condition == ElementType::Undefined, "the condition must be bool");
  finish(view, outputs[0], commonType(view, 1, 2), broadcastInputs(view, {0, 1, 2}));
}

void inferIdentity(const OpView& view, std::span<Facts> outputs) {
  outputs[0] = view.input(0);
  outputs[0].constant = {};
}

void inferDropout(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const auto params = tryRead<DropoutParams>(view);
  likeFirstInput(view, outputs);
  if (params && params->isIdle()) outputs[0].range = input.range;
  setOutput(outputs, 1, view.opset() < 10 ? input.type : ElementType::Bool, input.shape);
}

}  // namespace

std::optional<Dims> broadcastInputs(const OpView& view, std::initializer_list<size_t> inputs) {
  std::optional<Dims> shape;
  for (const size_t input : inputs) {
    const auto& next = view.input(input).shape;
    if (!next) return std::nullopt;
    shape = shape ? broadcastShapes(*shape, *next) : *next;
  }
  return shape;
}

void addElementwiseOps(OpTable& table) {
  using enum Op;
  using enum Feature;
  const auto unary = [&](std::initializer_list<Op> ops, uint32_t traits) {
    table.add(ops, {inferUnary, kElementwise | traits});
  };
  constexpr uint32_t kActivation = kWellConditioned | kKeepsZero;
  unary({BitwiseNot, Expm1, IsInf, IsNaN, Log1p, Not, Reciprocal}, 0);
  unary({Celu, MsGelu, QuickGelu}, kActivation);
  unary({HardSigmoid}, kFloat16Safe | kWellConditioned);
  unary({HardSwish, Softsign, Swish}, kFloat16Safe | kActivation);
  unary({Abs}, kExact | kFloat16Safe | kActivation);
  unary({Neg, Relu}, kExact | kPlainArithmetic | kFloat16Safe | kActivation);
  unary({Ceil, Floor, Round}, kExact | kDiscontinuous);
  unary({Shrink, Sign, ThresholdedRelu}, kDiscontinuous);
  unary({Acos, Acosh, Asin, Asinh, Atan, Atanh, Cosh, Sinh, Tan}, kTranscendental);
  unary({Cos, Softplus}, kTranscendental | kFloat16Safe | kWellConditioned);
  unary({Elu, Erf, Gelu, Mish, Selu, Sin, Tanh}, kTranscendental | kFloat16Safe | kActivation);
  unary({Exp}, kTranscendental | kWidensRange);
  unary({Log}, kTranscendental | kNarrowsRange);
  unary({Sqrt}, kNarrowsRange);
  table.add(LeakyRelu, {inferUnary, kElementwise | kFloat16Safe | kActivation}).integerForm = QLinearLeakyRelu;
  table.add(Sigmoid, {inferUnary, kElementwise | kTranscendental | kFloat16Safe | kWellConditioned}).integerForm =
      QLinearSigmoid;
  table.add(Clip, {inferClip, kElementwise | kExact | kPlainArithmetic | kFloat16Safe | kWellConditioned}).history = {
      {12, AllTypes}};
  table.add(Cast, {inferCast, kElementwise | kPlainArithmetic, noFlops});
  table.add(CastLike, {inferCast, 0, noFlops});

  const auto binary = [&](Op op, ShapeRule rule, uint32_t traits, std::optional<double> neutral = {}) -> OpInfo& {
    return table.add(op, {.infer = rule,
                          .traits = kElementwise | kBroadcasts | traits,
                          .history = {{std::max(firstOpset(op), rule == inferVariadic ? 8 : 7), NumpyBroadcast}},
                          .neutral = neutral});
  };
  constexpr uint32_t kArithmetic = kPlainArithmetic | kFloat16Safe;
  binary(Add, inferArithmetic, kArithmetic | kCommutative | kWellConditioned, 0).integerForm = QLinearAdd;
  binary(Mul, inferArithmetic, kArithmetic | kCommutative | kActivation, 1).integerForm = QLinearMul;
  binary(Sub, inferArithmetic, kArithmetic | kWellConditioned, 0);
  binary(Div, inferArithmetic, kArithmetic, 1);
  binary(Mod, inferArithmetic, kDiscontinuous);
  binary(Pow, inferPow, kWidensRange, 1);
  binary(BitShift, inferArithmetic, 0, 0);
  binary(BitwiseAnd, inferArithmetic, kCommutative);
  for (const Op op : {BitwiseOr, BitwiseXor}) binary(op, inferArithmetic, kCommutative, 0);
  binary(And, inferComparison, kCommutative, 1);
  for (const Op op : {Or, Xor}) binary(op, inferComparison, kCommutative, 0);
  binary(Equal, inferComparison, kComparison | kCommutative);
  for (const Op op : {Less, LessOrEqual, Greater, GreaterOrEqual}) binary(op, inferComparison, kComparison);
  for (const Op op : {Min, Max}) binary(op, inferVariadic, kArithmetic | kCommutative | kExact | kWellConditioned);
  binary(Sum, inferVariadic, kArithmetic | kCommutative | kWellConditioned, 0);
  binary(Mean, inferVariadic, kCommutative | kFloat16Safe);
  table.add(PRelu, {inferPRelu, kElementwise | kFloat16Safe | kActivation}).history = {{7, NumpyBroadcast}};
  table.add(Where, {inferWhere, kElementwise | kBroadcasts | kExact | kArithmetic});

  table.add(Identity, {inferIdentity, kElementwise | kReshaping | kMovesData | kFloat16Safe, noFlops}).history = {
      {14, Sequences}, {16, Optionals}};
  table.add(Dropout, {inferDropout, kRandom | kSeveralOutputs | kExact, noFlops});
}

}  // namespace onnxfold
