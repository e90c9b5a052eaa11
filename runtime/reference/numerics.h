#pragma once

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/reference/arrays.h"

/// Arithmetic that several kernels share.
namespace onnxfold::reference {

/// A binary elementwise operator on numbers that stand for elements of `type`.
class Operation {
 public:
  Operation(Op op, ElementType type, const BinaryParams& params = {})
      : op_(op), params_(params), isUnsigned_(type == ElementType::UInt64) {}

  double operator()(double a, double b) const;
  int64_t operator()(int64_t a, int64_t b) const;
  bool less(int64_t a, int64_t b) const {
    return isUnsigned_ ? static_cast<uint64_t>(a) < static_cast<uint64_t>(b) : a < b;
  }

 private:
  int64_t divide(int64_t a, int64_t b) const;
  int64_t remainder(int64_t a, int64_t b) const;

  Op op_;
  BinaryParams params_;
  bool isUnsigned_;
};

/// Op::Mul and Op::Tanh are also the Affine and ScaledTanh of recurrent layers: see RecurrentParams.
double activate(const ActivationParams& function, double x);
Tensor activate(const ActivationParams& function, const Tensor& x, ElementType type);
/// Add, Sub, Mul, Div, Max or Min of two tensors of one type, which broadcast.
Tensor arithmetic(Op op, const Tensor& a, const Tensor& b);
/// As a Cast does it, strings included.
Tensor castTo(const Tensor& x, ElementType type, bool saturate = true);

/// Folds the sorted axes with Add, Mul, Max or Min, and leaves them with size 1. The result is int64 or double.
Tensor foldAxes(Op op, const Tensor& x, const Ints& axes);

/// c += a · b, for row-major matrices [rows, depth], [depth, columns] and [rows, columns]. Rows of c lie `pitch` apart.
void multiplyAdd(const double* a, const double* b, double* c, int64_t rows, int64_t depth, int64_t columns,
                 int64_t pitch);
/// As numpy.matmul. The result is int64 if `a` holds integers, and double otherwise.
Tensor matrixProduct(const Tensor& a, const Tensor& b);
/// The last two axes swapped, if `transpose` says so.
Tensor transposedIf(bool transpose, const Tensor& matrices);

/// The results are double. `bias` may be no tensor.
Tensor convolve(const Tensor& x, const Tensor& weights, const Tensor& bias, const ConvParams& params);
Tensor averagePool(const Tensor& x, const PoolParams& params);
Tensor softmax(const Tensor& x, const SoftmaxParams& params);

struct Normalized {
  Tensor values, mean, inverseDeviation;
};
/// Over all axes from `axis` on, in double. The statistics keep the rank. Without `center` the mean counts as 0.
Normalized normalize(const Tensor& x, int64_t axis, double epsilon, bool center = true);
/// x * scale + bias; neither may enlarge x.
Tensor affine(const Tensor& x, const Tensor& scale, const Tensor& bias, ElementType type);

/// x / scale, rounded to `precision` and then to the zero point's type. Scale and zero point broadcast.
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero, ElementType precision = ElementType::Float,
                bool saturate = true);
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero, ElementType type = ElementType::Float);
/// x - zero, as doubles, which hold sums of 8-bit products exactly.
Tensor centered(const Tensor& x, const Tensor& zero);
/// sums * multiplier in float, rounded, plus the zero point, in the zero point's type.
Tensor requantize(const Tensor& sums, const Tensor& multiplier, const Tensor& zero);
/// a * b / result, in float.
Tensor scaleRatio(const Tensor& a, const Tensor& b, const Tensor& result);

struct Quantized {
  Tensor values, scale, zero;
};
/// To uint8, by the tensor's own range.
Quantized quantizeDynamically(const Tensor& x);
/// The product of two quantized matrices plus a bias, in the type of the second one's scale.
Tensor scaledProduct(const Quantized& a, const Quantized& b, const Tensor& bias);

}  // namespace onnxfold::reference
