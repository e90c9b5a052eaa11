#include <cmath>
#include <numbers>

#include "runtime/cpu/ops/program.h"

namespace onnxfold::cpu {
namespace {

using Term = Program::Term;
/// The coefficients of 1, x, x² and x³.
using Cubic = std::array<double, 4>;

/// Terms may be shared, so that a deeper search could take exponential time.
constexpr int kSearchDepth = 6;

/// As near as two roundings to float leave constants that are meant to be equal.
bool isNear(double a, double b) { return std::abs(a - b) <= 3e-7 * std::abs(b); }

bool isNear(const std::optional<Cubic>& a, const Cubic& b) {
  return a && isNear((*a)[0], b[0]) && isNear((*a)[1], b[1]) && isNear((*a)[2], b[2]) && isNear((*a)[3], b[3]);
}

std::optional<Cubic> multiplied(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

/// Reads terms as functions of one term, x. It runs before sums take clamps.
class Algebra {
 public:
  Algebra(const Program& program, int x) : program_(program), x_(x) {}

  /// The activation that a term spells out as x times a gate.
  std::optional<Term> activationAt(int index) const {
    Product product;
    collect(index, product, kSearchDepth);
    if (product.factors.size() != 2 || std::erase(product.factors, x_) != 1) return std::nullopt;
    const Term& gate = program_.terms[product.factors[0]];
    if (product.coefficient == 0.5 && gate.function == Function::Add) return geluWith(gate);
    if (product.coefficient != 1) return std::nullopt;
    if (gate.function == Function::HardSigmoid && gate.operands[0] == x_) {
      return Term{Function::HardSwish, {x_}, gate.alpha, gate.beta};
    }
    if (gate.function != Function::Sigmoid) return std::nullopt;
    const std::optional<Cubic> inner = cubicAt(gate.operands[0], kSearchDepth);
    if (!inner || !isNear(inner, {0, (*inner)[1], 0, 0})) return std::nullopt;
    return Term{Function::Swish, {x_}, static_cast<float>((*inner)[1])};
  }

 private:
  struct Product {
    double coefficient = 1;
    std::vector<int> factors;
  };

  void collect(int index, Product& product, int depth) const {
    const Term& term = program_.terms[index];
    const bool opens = index != x_ && depth > 0;
    if (const std::optional<float> scalar = program_.scalarAt(index)) {
      product.coefficient *= *scalar;
    } else if (opens && term.function == Function::Mul) {
      for (int operand : term.operands) collect(operand, product, depth - 1);
    } else if (opens && term.function == Function::Div && program_.scalarAt(term.operands[1])) {
      product.coefficient /= *program_.scalarAt(term.operands[1]);
      collect(term.operands[0], product, depth - 1);
    } else {
      product.factors.push_back(index);
    }
  }

  std::optional<Cubic> cubicAt(int index, int depth) const {
    if (index == x_) return Cubic{0, 1};
    if (const std::optional<float> scalar = program_.scalarAt(index)) return Cubic{*scalar};
    const Term& term = program_.terms[index];
    if (term.function == Function::Cube && term.operands[0] == x_) return Cubic{0, 0, 0, 1};
    if (depth == 0 || term.operands.size() != 2) return std::nullopt;
    const std::optional<Cubic> a = cubicAt(term.operands[0], depth - 1), b = cubicAt(term.operands[1], depth - 1);
    if (!a || !b) return std::nullopt;
    if (term.function == Function::Mul) return multiplied(*a, *b);
    if (term.function == Function::Div && program_.scalarAt(term.operands[1])) return multiplied(*a, {1 / (*b)[0]});
    if (term.function != Function::Add) return std::nullopt;
    return Cubic{(*a)[0] + (*b)[0], (*a)[1] + (*b)[1], (*a)[2] + (*b)[2], (*a)[3] + (*b)[3]};
  }

  /// `sum` must be 1 + erf(…) or 1 + tanh(…).
  std::optional<Term> geluWith(const Term& sum) const {
    const int side = program_.scalarAt(sum.operands[0]) == 1.F ? 1 : 0;
    const Term& curve = program_.terms[sum.operands[side]];
    if (program_.scalarAt(sum.operands[1 - side]) != 1.F || curve.isSource()) return std::nullopt;
    const std::optional<Cubic> inner = cubicAt(curve.operands[0], kSearchDepth);
    constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (curve.function == Function::Erf && isNear(inner, {0, std::numbers::sqrt2 / 2, 0, 0})) {
      return Term{Function::Gelu, {x_}};
    }
    if (curve.function == Function::Tanh && isNear(inner, {0, kSlope, 0, kSlope * 0.044715})) {
      return Term{Function::GeluTanh, {x_}};
    }
    return std::nullopt;
  }

  const Program& program_;
  int x_;
};

void simplifyPower(const Program& program, Term& term) {
  const int base = term.operands[0];
  const std::optional<float> exponent = program.scalarAt(term.operands[1]);
  if (exponent == 1.F) term = {Function::Copy, {base}};
  if (exponent == 2.F) term = {Function::Mul, {base, base}};
  if (exponent == 3.F) term = {Function::Cube, {base}};
  if (exponent == -1.F) term = {Function::Reciprocal, {base}};
}

void recognizeActivation(Program& program, int index) {
  for (int x = 0; x < index; ++x) {
    if (std::optional<Term> activation = Algebra(program, x).activationAt(index)) {
      program.terms[index] = *std::move(activation);
      return;
    }
  }
}

/// A sum takes in a product before it, and a clamp takes in a sum.
void joinNeighbours(Program& program) {
  const std::vector<int> reads = program.readCounts();
  for (Term& term : program.terms) {
    for (size_t side = 0; side < term.operands.size(); ++side) {
      if (reads[term.operands[side]] != 1) continue;
      const Term& inner = program.terms[term.operands[side]];
      const bool isOpenSum = (inner.function == Function::Add || inner.function == Function::MulAdd) &&
                             inner.alpha == -INFINITY && inner.beta == INFINITY;
      if (term.function == Function::Add && inner.function == Function::Mul) {
        term = {
            Function::MulAdd, {inner.operands[0], inner.operands[1], term.operands[1 - side]}, term.alpha, term.beta};
      } else if (term.function == Function::Clip && isOpenSum) {
        term = {inner.function, inner.operands, term.alpha, term.beta};
        break;
      }
    }
  }
}

/// A sum of two tensors of bytes takes one pass, if each has one scale.
void joinByteSum(Program& program) {
  Term& last = program.terms[program.result];
  const bool isSigned = last.function == Function::QuantizeSigned;
  if (!isSigned && last.function != Function::QuantizeUnsigned) return;
  const Term& sum = program.terms[last.operands[0]];
  if (sum.function != Function::Add) return;
  Term joined{isSigned ? Function::AddSigned : Function::AddUnsigned, {}, sum.alpha, sum.beta};
  for (size_t i = 0; i < 3; ++i) {
    const Term& term = i < 2 ? program.terms[sum.operands[i]] : last;
    if (i < 2 && term.function != (isSigned ? Function::DequantizeSigned : Function::DequantizeUnsigned)) return;
    const std::optional<float> scale = program.scalarAt(term.operands[1]), zero = program.scalarAt(term.operands[2]);
    if (!scale || !zero) return;
    joined.bytes.scales[i] = *scale;
    joined.bytes.zeros[i] = *zero;
    if (i < 2) joined.operands.push_back(term.operands[0]);
  }
  last = std::move(joined);
}

}  // namespace

void Program::fuse() {
  for (int index = 0; index <= result; ++index) {
    const Function function = terms[index].function;
    if (function == Function::Pow) simplifyPower(*this, terms[index]);
    if (function == Function::Mul || function == Function::Div) recognizeActivation(*this, index);
  }
  joinNeighbours(*this);
  joinByteSum(*this);
}

}  // namespace onnxfold::cpu
