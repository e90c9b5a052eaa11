// Products that are large enough to be paired, with the data on which that could lose accuracy.
#include <cmath>

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/kernels/cases/followers.h"

namespace onnxfold {
namespace {

using enum ElementType;

/// Of a product. Each is a matrix of numbers near 1 at first.
struct Factors {
  explicit Factors(Trial& trial)
      : rows(trial.oneOf({trial.between(1, 21), trial.between(22, 130)})),
        depth(trial.oneOf({trial.between(130, 200), trial.between(520, 600)})),
        columns(trial.between(135, 190)),
        a(trial.tensor({rows, depth}).toDoubles()),
        b(trial.tensor({depth, columns}, Float, 3 / std::sqrt(depth)).toDoubles()) {}

  const Value& product(Trial& trial) const {
    return trial.graph.add(Op::MatMul, {&trial.input(Tensor::ofDoubles(Float, {rows, depth}, a)),
                                        &trial.graph.constant(Tensor::ofDoubles(Float, {depth, columns}, b))});
  }

  int64_t rows, depth, columns;
  std::vector<double> a, b;
};

std::vector<double> magnitudes(Trial& trial, int64_t count, double largestExponent) {
  std::vector<double> values = trial.tensor({count}, Float, largestExponent).toDoubles();
  for (double& value : values) value = std::exp2(value);
  return values;
}

void plain(Trial& trial) { outputWithFollowers(trial, Factors(trial).product(trial), 1); }

void convolution(Trial& trial) {
  const int64_t kernel = trial.between(1, 2), stride = trial.between(1, 2), pad = trial.between(0, 1);
  const int64_t inputs = trial.oneOf({trial.between(136, 180), trial.between(520, 550)}) / kernel / kernel;
  const int64_t outputs = trial.between(135, 170);
  const Window window{{kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad}, {pad, 0}};
  const ElementType type = trial.chance(0.2) ? Float16 : Float;
  const Operands operands{
      &trial.inAnyLayout({trial.between(1, 2), inputs, 9, trial.between(8, 10)}, type, trial.chance(0.3)),
      &trial.weights({outputs, inputs, kernel, kernel}, type, 0.1), &trial.weights({outputs}, type)};
  outputWithFollowers(trial, trial.graph.add(Op::Conv, operands, ConvParams{window}), 1);
}

/// Each row and each column must be accurate at its own size, whatever the sizes of the steps of depth are.
void unlikeSizes(Trial& trial) {
  Factors factors(trial);
  const std::vector<double> ofRows = magnitudes(trial, factors.rows, 80),
                            ofSteps = magnitudes(trial, factors.depth, 12),
                            ofColumns = magnitudes(trial, factors.columns, 20);
  const bool isPositive = trial.chance(0.5);
  for (int64_t i = 0; i < std::ssize(factors.a); ++i) {
    factors.a[i] = (factors.a[i] + (isPositive ? 1 : 0)) * ofRows[i / factors.depth] * ofSteps[i % factors.depth];
  }
  for (int64_t i = 0; i < std::ssize(factors.b); ++i)
    factors.b[i] *= ofColumns[i % factors.columns] / ofSteps[i / factors.columns];
  const Value& byRows = trial.graph.add(
      Op::Div, {&factors.product(trial), &trial.graph.constant(Tensor::ofDoubles(Float, {factors.rows, 1}, ofRows))});
  trial.output(trial.graph.add(
      Op::Div, {&byRows, &trial.graph.constant(Tensor::ofDoubles(Float, {factors.columns}, ofColumns))}));
  trial.tolerance = 2e-6;
}

/// As in a bank of filters, a column that reads only small inputs must not feel the large ones.
void banded(Trial& trial) {
  Factors factors(trial);
  const int64_t loud = factors.depth / 2, heard = trial.between(1, factors.columns - 1);
  std::vector<double> divisors(factors.columns, 1);
  std::fill_n(divisors.begin(), heard, 1e6);
  for (int64_t i = 0; i < std::ssize(factors.a); ++i) factors.a[i] *= i % factors.depth < loud ? 1e6 : 1;
  for (int64_t i = 0; i < loud * factors.columns; ++i) factors.b[i] *= i % factors.columns < heard ? 1 : 0;
  trial.output(trial.graph.add(Op::Div, {&factors.product(trial), &trial.graph.constant(Tensor::ofDoubles(
                                                                      Float, {factors.columns}, divisors))}));
}

/// An outlier on weights of 0, infinities and NaN.
void extremes(Trial& trial) {
  Factors factors(trial);
  const int64_t unused = trial.between(0, factors.depth - 1);
  std::fill_n(factors.b.begin() + unused * factors.columns, factors.columns, 0);
  for (int64_t row = 0; row < factors.rows; ++row) factors.a[row * factors.depth + unused] = 1e7;
  std::vector<double>& spoilt = trial.chance(0.7) ? factors.a : factors.b;
  spoilt[trial.between(0, std::ssize(spoilt) - 1)] = trial.oneOf<double>({0, HUGE_VAL, -HUGE_VAL, NAN});
  trial.output(factors.product(trial));
}

/// A row or a column of zeros gives 0, and no rounding noise.
void zeros(Trial& trial) {
  Factors factors(trial);
  std::fill_n(factors.a.begin(), factors.depth, 0);
  for (int64_t k = 0; k < factors.depth; ++k) factors.b[k * factors.columns + 3] = 0;
  const Value& product = factors.product(trial);
  for (int64_t axis : {0, 1}) {
    const Value& line = trial.graph.add(Op::Gather, {&product, &trial.graph.list({3 * axis})}, AxisParams{axis});
    trial.output(trial.graph.add(Op::Sign, {&line}));
  }
}

const KernelCases kCases = {
    {"paired matmul", plain, {"gemm"}},
    {"paired convolution", convolution, {}, 16},
    {"paired, unlike sizes", unlikeSizes, {"gemm"}, 12},
    {"paired, banded weights", banded, {"gemm"}, 6},
    {"paired, extreme numbers", extremes, {"gemm"}, 16},
    {"paired, zeros", zeros, {"gemm"}, 4},
};

}  // namespace
}  // namespace onnxfold
