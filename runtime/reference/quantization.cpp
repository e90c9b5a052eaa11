#include <algorithm>
#include <cmath>

#include "core/tensor/convert.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

/// Rounds, adds a zero point and saturates to an integer type. NaN becomes the lowest value.
class Saturation {
 public:
  explicit Saturation(ElementType type) : low_(lowestValue(type)), high_(highestValue(type)) {}
  double operator()(double value, double zero) const {
    return std::min(high_, std::max(low_, std::nearbyint(value) + zero));
  }

 private:
  double low_, high_;
};

/// A scale or zero point, shaped so that it broadcasts to x.
Tensor spread(const Tensor& values, const Tensor& x, const QuantizeParams& params) {
  if (!params.axis || values.size() == 1) {
    require(values.size() == 1, "one scale needs one zero point, not ", values.shape());
    return values.reshaped({});
  }
  const int64_t axis = *params.axis;
  if (params.blockSize <= 0) return alongAxis(values, x.shape(), axis);
  require(values.shape() == withDim(x.shape(), axis, ceilDiv(x.dim(axis), params.blockSize)), "the shape ",
          values.shape(), " does not fit blocks of ", params.blockSize, " in ", x.shape());
  const Integers blocks(offsetsOf({x.dim(axis)}));
  for (int64_t& block : blocks) block /= params.blockSize;
  return takeAlong(values, axis, blocks);
}

ElementType orElse(ElementType type, ElementType fallback) { return type != ElementType::Undefined ? type : fallback; }

void quantizeLinear(Call& call) {
  const auto params = call.params<QuantizeParams>();
  const Tensor &x = call.input(0), &scale = call.input(1);
  const Tensor zero = call.inputOr(2, 0, orElse(params.outputType, ElementType::UInt8));
  const ElementType precision =
      orElse(params.precision, bitWidth(scale.type()) == 16 ? scale.type() : ElementType::Float);
  call.give(quantize(x, spread(scale, x, params), spread(zero, x, params), precision, params.saturate));
}

void dequantizeLinear(Call& call) {
  const auto params = call.params<QuantizeParams>();
  const Tensor &x = call.input(0), &scale = call.input(1);
  call.give(dequantize(x, spread(scale, x, params), spread(call.inputOr(2, 0), x, params),
                       orElse(params.outputType, scale.type())));
}

void dynamicQuantizeLinear(Call& call) {
  const Quantized result = quantizeDynamically(call.input(0));
  call.give(result.values);
  call.setOutput(1, result.scale);
  call.setOutput(2, result.zero);
}

/// A matrix's scale or zero point: one, or one for each row (axis -2) or column (axis -1).
Tensor ofMatrix(const Tensor& values, const Tensor& matrix, int64_t axis) {
  return values.rank() <= 1 ? alongAxis(values, matrix.shape(), axis) : fitting(values, matrix.shape());
}

Tensor integerProduct(const Tensor& a, const Tensor& aZero, const Tensor& b, const Tensor& bZero) {
  return matrixProduct(centered(a, ofMatrix(aZero, a, -2)), centered(b, ofMatrix(bZero, b, -1)));
}

/// The spec lets 32-bit sums wrap around.
Tensor toInt32(const Tensor& sums) { return castTo(castTo(sums, ElementType::Int64), ElementType::Int32); }

void matMulInteger(Call& call) {
  call.give(toInt32(integerProduct(call.input(0), call.inputOr(2, 0), call.input(1), call.inputOr(3, 0))));
}

void qLinearMatMul(Call& call) {
  const Tensor &a = call.input(0), &b = call.input(3);
  const Tensor sums = integerProduct(a, call.input(2), b, call.input(5));
  const Tensor ratio =
      scaleRatio(ofMatrix(call.input(1), a, -2), ofMatrix(call.input(4), b, -1), ofMatrix(call.input(6), sums, -2));
  call.give(requantize(sums, ratio, ofMatrix(call.input(7), sums, -2)));
}

void matMulIntegerToFloat(Call& call) {
  call.give(scaledProduct({call.input(0), call.input(2), call.inputOr(4, 0)},
                          {call.input(1), call.input(3), call.inputOr(5, 0)}, call.inputOr(6, 0)));
}

void dynamicQuantizeMatMul(Call& call) {
  call.give(scaledProduct(quantizeDynamically(call.input(0)), {call.input(1), call.input(2), call.inputOr(3, 0)},
                          call.inputOr(4, 0)));
}

void qGemm(Call& call) {
  const auto params = call.params<GemmParams>();
  const Tensor a = transposedIf(params.transA, call.inputOfRank(0, 2)),
               b = transposedIf(params.transB, call.inputOfRank(3, 2));
  const Tensor one = Tensor::scalar(ElementType::Float, 1), zero = zeroOf(ElementType::Float);
  const Tensor sums =
      affine(integerProduct(a, call.scalar(2), b, call.input(5)), one, call.inputOr(6, 0), ElementType::Double);
  const Tensor scale = activate({Op::Mul, params.alpha, 0}, call.scalar(1), ElementType::Float);
  const Tensor ratio = scaleRatio(scale, ofMatrix(call.input(4), b, -1), call.has(7) ? call.scalar(7) : one);
  call.give(call.has(7) ? requantize(sums, ratio, call.scalar(8)) : affine(sums, ratio, zero, ElementType::Float));
}

Tensor integerConvolution(Call& call, size_t xZero, size_t weights, size_t weightZero, const Tensor& bias) {
  const Tensor& w = call.input(weights);
  return convolve(centered(call.input(0), call.has(xZero) ? call.scalar(xZero) : zeroOf(w.type())),
                  centered(w, alongAxis(call.inputOr(weightZero, 0), w.shape(), 0)), bias, call.params<ConvParams>());
}

void convInteger(Call& call) { call.give(toInt32(integerConvolution(call, 2, 1, 3, {}))); }

void qLinearConv(Call& call) {
  const Tensor sums = integerConvolution(call, 2, 3, 5, call.datum(8).tensor);
  const Tensor ratio = scaleRatio(call.scalar(1), alongAxis(call.input(4), sums.shape(), 1), call.scalar(6));
  call.give(requantize(sums, ratio, call.scalar(7)));
}

}  // namespace

Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero, ElementType precision, bool saturate) {
  const auto divide = [=](double value, double by) {
    return precision == ElementType::Float ? static_cast<float>(value / by) : roundTo(precision, value / by);
  };
  if (isFloating(zero.type())) {
    const auto shift = [&](double value, double by, double point) {
      return point == 0 ? divide(value, by) : divide(value, by) + point;
    };
    return castTo(mapElements(ElementType::Double, shift, x, scale, zero), zero.type(), saturate);
  }
  const Saturation saturation(zero.type());
  return mapElements(
      zero.type(), [&](double value, double by, double point) { return saturation(divide(value, by), point); }, x,
      scale, zero);
}

Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero, ElementType type) {
  return mapElements(type, [](double value, double by, double point) { return (value - point) * by; }, x, scale, zero);
}

Tensor centered(const Tensor& x, const Tensor& zero) {
  return dequantize(x, Tensor::scalar(ElementType::Double, 1), zero, ElementType::Double);
}

Tensor requantize(const Tensor& sums, const Tensor& multiplier, const Tensor& zero) {
  const auto scale = [](double sum, double by) { return static_cast<float>(sum) * static_cast<float>(by); };
  const Tensor scaled = mapElements(ElementType::Float, scale, sums, fitting(multiplier, sums.shape()));
  return quantize(scaled, Tensor::scalar(ElementType::Float, 1), zero);
}

Tensor scaleRatio(const Tensor& a, const Tensor& b, const Tensor& result) {
  const auto ratio = [](double x, double y, double z) { return static_cast<float>(x * y) / z; };
  return mapElements(ElementType::Float, ratio, a, b, result);
}

Quantized quantizeDynamically(const Tensor& x) {
  float low = 0, high = 0;
  for (const double value : Reals(x)) {
    low = std::min(low, static_cast<float>(value));
    high = std::max(high, static_cast<float>(value));
  }
  const Tensor scale = Tensor::scalar(ElementType::Float, low == high ? 1 : (high - low) / 255);
  const Tensor zero = quantize(Tensor::scalar(ElementType::Float, -low), scale, zeroOf(ElementType::UInt8));
  return {quantize(x, scale, zero), scale, zero};
}

Tensor scaledProduct(const Quantized& a, const Quantized& b, const Tensor& bias) {
  requireSameType(a.scale, b.scale);
  const Tensor sums = integerProduct(a.values, a.zero, b.values, b.zero);
  const Tensor scale = scaleRatio(ofMatrix(a.scale, a.values, -2), ofMatrix(b.scale, b.values, -1),
                                  Tensor::scalar(ElementType::Float, 1));
  return affine(sums, scale, bias, b.scale.type());
}

void addQuantizationKernels(KernelTable& table) {
  table.add({Op::QuantizeLinear, Op::MsQuantizeLinear}, quantizeLinear);
  table.add({Op::DequantizeLinear, Op::MsDequantizeLinear}, dequantizeLinear);
  table.add({Op::DynamicQuantizeLinear}, dynamicQuantizeLinear);
  table.add({Op::MatMulInteger}, matMulInteger);
  table.add({Op::QLinearMatMul}, qLinearMatMul);
  table.add({Op::MatMulIntegerToFloat}, matMulIntegerToFloat);
  table.add({Op::DynamicQuantizeMatMul}, dynamicQuantizeMatMul);
  table.add({Op::QGemm}, qGemm);
  table.add({Op::ConvInteger}, convInteger);
  table.add({Op::QLinearConv}, qLinearConv);
}

}  // namespace onnxfold::reference
