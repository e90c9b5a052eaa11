#include "runtime/cpu/ops/program.h"

#include <algorithm>
#include <limits>

namespace onnxfold::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The function of an operator, and the constants that the operator leaves no choice in.
struct Translation {
  Op op;
  Function function;
  std::optional<float> alpha, beta;
};

constexpr Translation kTranslations[] = {
    {Op::Identity, Function::Copy},
    {Op::Add, Function::Add, -kInfinity, kInfinity},
    {Op::Sub, Function::Sub},
    {Op::Mul, Function::Mul},
    {Op::Div, Function::Div},
    {Op::Pow, Function::Pow},
    {Op::Max, Function::Max},
    {Op::Min, Function::Min},
    {Op::PRelu, Function::PRelu},
    {Op::Clip, Function::Clip},
    {Op::Relu, Function::Clip, 0.F, kInfinity},
    {Op::Abs, Function::Abs},
    {Op::Neg, Function::Neg},
    {Op::Sign, Function::Sign},
    {Op::Floor, Function::Floor},
    {Op::Ceil, Function::Ceil},
    {Op::Round, Function::Round},
    {Op::Sqrt, Function::Sqrt},
    {Op::Reciprocal, Function::Reciprocal},
    {Op::Cast, Function::RoundToHalf},
    {Op::LeakyRelu, Function::LeakyRelu},
    {Op::ThresholdedRelu, Function::ThresholdedRelu},
    {Op::Shrink, Function::Shrink},
    {Op::Softsign, Function::Softsign},
    {Op::HardSigmoid, Function::HardSigmoid},
    {Op::HardSwish, Function::HardSwish, 1.F / 6, 0.5F},
    {Op::Exp, Function::Exp},
    {Op::Log, Function::Log},
    {Op::Sin, Function::Sin},
    {Op::Cos, Function::Cos},
    {Op::Erf, Function::Erf},
    {Op::Tanh, Function::Tanh},
    {Op::Sigmoid, Function::Sigmoid},
    {Op::Swish, Function::Swish},
    {Op::QuickGelu, Function::Swish},
    {Op::Gelu, Function::Gelu},
    {Op::MsGelu, Function::Gelu},
    {Op::FastGelu, Function::GeluTanh},
    {Op::Softplus, Function::Softplus},
    {Op::Mish, Function::Mish},
    {Op::Selu, Function::Selu},
    {Op::Elu, Function::Selu, std::nullopt, 1.F},
    {Op::Celu, Function::Celu},
};

const Translation* findTranslation(Op op) {
  const Translation* found = std::ranges::find(kTranslations, op, &Translation::op);
  return found == std::end(kTranslations) ? nullptr : found;
}

}  // namespace

Program::Program(const ElementwiseGroup& group) {
  for (const ElementwiseGroup::Source& source : group.sources) terms.push_back({.source = source});
  for (const ElementwiseGroup::Instruction& instruction : group.instructions) {
    std::vector<int> operands{instruction.a};
    if (instruction.b >= 0) operands.push_back(instruction.b);
    apply(instruction.op, std::move(operands), instruction.alpha, instruction.beta);
  }
}

bool Program::hasInstruction(Op op) { return findTranslation(op) != nullptr; }

int Program::read(const Value& value) {
  terms.push_back({.source = {.value = &value, .shape = shapeOf(value)}});
  return result = static_cast<int>(terms.size()) - 1;
}

int Program::constant(const Tensor& tensor) {
  terms.push_back({.source = {.constant = tensor, .shape = tensor.shape()}});
  return result = static_cast<int>(terms.size()) - 1;
}

int Program::apply(Function function, std::vector<int> operands, float alpha, float beta) {
  terms.push_back({function, std::move(operands), alpha, beta});
  return result = static_cast<int>(terms.size()) - 1;
}

int Program::apply(Op op, std::vector<int> operands, float alpha, float beta) {
  const Translation* translation = findTranslation(op);
  if (!translation) unsupported(opType(op), " has no elementwise kernel");
  const Function function = op == Op::Gelu && alpha != 0 ? Function::GeluTanh : translation->function;
  return apply(function, std::move(operands), translation->alpha.value_or(alpha), translation->beta.value_or(beta));
}

std::optional<float> Program::scalarAt(int term) const {
  const Tensor& tensor = terms[term].source.constant;
  if (!tensor || tensor.size() != 1) return std::nullopt;
  return static_cast<float>(tensor.doubleAt(0));
}

std::vector<int> Program::readCounts() const {
  std::vector<int> counts(terms.size());
  counts[result] = 1;
  for (int term = result; term >= 0; --term) {
    if (counts[term] == 0) continue;
    for (int operand : terms[term].operands) ++counts[operand];
  }
  return counts;
}

void Program::replaceSources(const std::function<std::optional<int>(Program&, const Value&)>& replace) {
  Program rewritten;
  std::vector<int> renamed;
  for (Term& term : terms) {
    if (const std::optional<int> replacement =
            term.source.value ? replace(rewritten, *term.source.value) : std::nullopt) {
      renamed.push_back(*replacement);
      continue;
    }
    for (int& operand : term.operands) operand = renamed[operand];
    renamed.push_back(static_cast<int>(rewritten.terms.size()));
    rewritten.terms.push_back(std::move(term));
  }
  rewritten.result = renamed[result];
  *this = std::move(rewritten);
}

void Program::redirect(int from, int to) {
  for (Term& term : terms) std::ranges::replace(term.operands, from, to);
  if (result == from) result = to;
}

}  // namespace onnxfold::cpu
