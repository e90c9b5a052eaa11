#include "passes/match/quantization.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/convert.h"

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

bool isZeroOrMissing(const Value* zeroPoint) {
  return zeroPoint == nullptr || (zeroPoint->constant() != nullptr && zeroPoint->constant()->uniformValue() == 0.0);
}

}  // namespace

bool isQuantize(const Node* node) {
  return node != nullptr && (node->is(Op::QuantizeLinear) || node->is(Op::MsQuantizeLinear));
}

bool isDequantize(const Node* node) {
  return node != nullptr && (node->is(Op::DequantizeLinear) || node->is(Op::MsDequantizeLinear));
}

bool readsDequantized(const Node& node) {
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.hasInput(i) && isDequantize(node.input(i).producer())) return true;
  }
  return false;
}

std::optional<Quantization> Quantization::of(const Node& node) {
  const Value& levels = isQuantize(&node) ? node.output() : node.input(0);
  const Value& real = isQuantize(&node) ? node.input(0) : node.output();
  const std::optional<double> scale = scalarOf(node.input(1));
  const std::optional<double> zeroPoint = node.hasInput(2) ? scalarOf(node.input(2)) : 0.0;
  if (!scale || !zeroPoint || !isInteger(levels.type()) || !isFloating(real.type())) return std::nullopt;
  if (!std::isnormal(*scale) || *scale < 0) return std::nullopt;
  return Quantization{*scale, *zeroPoint, levels.type(), real.type()};
}

std::optional<double> Quantization::quantize(double number) const {
  const double steps = number / scale;
  if (std::isnan(steps)) return std::nullopt;
  const double error = 2 * epsilon(realType);
  const auto level = [&](double value) {
    return std::clamp(std::round(value) + zeroPoint, lowestValue(type), highestValue(type));
  };
  if (level(steps * (1 - error)) != level(steps * (1 + error))) return std::nullopt;
  return level(steps);
}

double Quantization::dequantize(double level) const { return roundTo(realType, (level - zeroPoint) * scale); }

bool undoes(const Node& quantize, const Node& dequantize) {
  const ElementType type = dequantize.input(0).type();
  const Tensor* scales = dequantize.constantInput(1);
  if (!isInteger(type) || quantize.output().type() != type || scales == nullptr) return false;
  if (dequantize.output().type() != scales->type() || !roundTripIsExact(*scales, type)) return false;
  const auto first = tryRead<QuantizeParams>(dequantize), second = tryRead<QuantizeParams>(quantize);
  if (!first || !second || first->axis != second->axis || first->blockSize != second->blockSize) return false;
  if (second->precision != ElementType::Undefined && second->precision != scales->type()) return false;
  return sameContents(quantize.inputIf(1), dequantize.inputIf(1)) &&
         (sameContents(quantize.inputIf(2), dequantize.inputIf(2)) ||
          (isZeroOrMissing(quantize.inputIf(2)) && isZeroOrMissing(dequantize.inputIf(2))));
}

std::optional<double> dequantizedScalar(const Value& value) {
  if (!isDequantize(value.producer())) return scalarOf(value);
  const std::optional<Quantization> quantization = Quantization::of(*value.producer());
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
