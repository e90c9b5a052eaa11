#include "passes/match/quantization.h"

#include <algorithm>
#include <cmath>

namespace onnxfold::match {
namespace {

/// Whether every level of the type comes back from a multiplication by each scale and a division by it.
bool roundTripIsExact(const Tensor& scales, ElementType type) {
  const double levels = highestValue(type) - lowestValue(type);
  if (!isFloatOrHalf(scales.type()) || levels * epsilon(scales.type()) >= 0.25) return false;
  const double smallest = scales.type() == ElementType::Float ? 0x1p-100 : 0x1p-14;
  const std::vector<double> values = scales.toDoubles();
  return std::all_of(values.begin(), values.end(),
                     [&](double scale) { return scale >= smallest && scale * levels <= highestValue(scales.type()); });
}

}  // namespace

bool undoes(const Node& quantize, const Node& dequantize) {
  const auto first = Quantization::of(dequantize), second = Quantization::of(quantize);
  if (!first || !second || !isInteger(first->type) || second->type != first->type) return false;
  const ElementType real = first->scales.type();
  if (first->realType != real || !roundTripIsExact(first->scales, first->type)) return false;
  if (first->params.axis != second->params.axis || first->params.blockSize != second->params.blockSize) return false;
  if (second->params.precision != ElementType::Undefined && second->params.precision != real) return false;
  return sameContents(quantize.inputIf(1), dequantize.inputIf(1)) &&
         (sameContents(quantize.inputIf(2), dequantize.inputIf(2)) ||
          (first->commonZeroPoint() == 0.0 && second->commonZeroPoint() == 0.0));
}

std::optional<double> dequantizedScalar(const Value& value) {
  if (!isDequantize(value.producer())) return scalarOf(value);
  const std::optional<Quantization> quantization = Quantization::perTensor(*value.producer());
  const std::optional<double> level = scalarOf(value.producer()->input(0));
  if (!quantization || !level) return std::nullopt;
  return quantization->dequantize(*level);
}

bool sameContents(const Value* a, const Value* b) {
  if (a == b) return true;
  if (a == nullptr || b == nullptr || a->constant() == nullptr || b->constant() == nullptr) return false;
  if (a->constant()->size() == 1 && b->constant()->size() == 1) {
    return a->constant()->reshaped({}) == b->constant()->reshaped({});
  }
  return *a->constant() == *b->constant();
}

}  // namespace onnxfold::match
