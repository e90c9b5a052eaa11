#pragma once

#include "core/ops/op_info.h"

/// Rules of standard operators that their com.microsoft relatives use too.
namespace onnxfold {

double noFlops(const OpView& view, std::span<const Facts> outputs);
/// The number of elements; 0 unless the shape is static.
double countOf(const Facts& facts);

template <int kPerElement>
double flopsPerElement(const OpView& /*view*/, std::span<const Facts> outputs) {
  return kPerElement * countOf(outputs[0]);
}

/// NumPy's broadcast of the inputs at these places. Nothing unless all their ranks are known.
std::optional<Dims> broadcastInputs(const OpView& view, std::initializer_list<size_t> inputs);
/// Of the inputs from `first` on, `stride` apart.
std::optional<Dims> concatenatedShape(const OpView& view, size_t first, size_t stride);
std::optional<Dims> matMulShape(const std::optional<Dims>& a, const std::optional<Dims>& b);
/// A is input 0. It checks the bias too, if the node has one.
Dims gemmShape(const OpView& view, size_t b, size_t bias);
/// Of a product of quantized operands: each zero point has its operand's type.
void checkZeroPoints(const OpView& view);
/// A multiply-add for each output element and each entry of input 0's inner axis.
double matrixFlops(const OpView& view, std::span<const Facts> outputs);

void inferConv(const OpView& view, std::span<Facts> outputs);
double convFlops(const OpView& view, std::span<const Facts> outputs);
void inferPool(const OpView& view, std::span<Facts> outputs);
void inferGlobalPool(const OpView& view, std::span<Facts> outputs);
double poolFlops(const OpView& view, std::span<const Facts> outputs);
double flopsPerInput(const OpView& view, std::span<const Facts> outputs);
void inferQuantize(const OpView& view, std::span<Facts> outputs);
void inferDequantize(const OpView& view, std::span<Facts> outputs);
void inferRecurrent(const OpView& view, std::span<Facts> outputs);
double recurrentFlops(const OpView& view, std::span<const Facts> outputs);

}  // namespace onnxfold
