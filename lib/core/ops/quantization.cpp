#include "core/ops/quantization.h"

#include <algorithm>
#include <cmath>

#include "core/ops/op_info.h"
#include "core/tensor/convert.h"

namespace onnxfold {

bool isQuantize(const Node* node) { return node != nullptr && hasTrait(*node, kQuantizes); }
bool isDequantize(const Node* node) { return node != nullptr && hasTrait(*node, kDequantizes); }

bool readsDequantized(const Node& node) {
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.hasInput(i) && isDequantize(node.input(i).producer())) return true;
  }
  return false;
}

std::optional<Quantization> Quantization::ofInputs(const Node& node, size_t index, ElementType type) {
  const Tensor *scales = node.constantInput(index), *zeros = node.constantInput(index + 1);
  if (scales == nullptr || !isRealType(scales->type())) return std::nullopt;
  if (node.hasInput(index + 1) && (zeros == nullptr || zeros->size() != scales->size() || zeros->type() != type))
    return std::nullopt;
  return Quantization{type, scales->type(), *scales, zeros != nullptr ? *zeros : Tensor()};
}

std::optional<Quantization> Quantization::of(const Node& node) {
  const bool quantizes = isQuantize(&node);
  const auto params = quantizes || isDequantize(&node) ? tryRead<QuantizeParams>(node) : std::nullopt;
  auto result = params ? ofInputs(node, 1, (quantizes ? node.output() : node.input(0)).type()) : std::nullopt;
  if (!result) return std::nullopt;
  result->realType = (quantizes ? node.input(0) : node.output()).type();
  result->params = *params;
  return result;
}

std::optional<Quantization> Quantization::perTensor(const Node& node) {
  std::optional<Quantization> result = of(node);
  if (!result || result->scales.size() != 1 || !isInteger(result->type) || !isFloating(result->realType)) return {};
  return std::isnormal(result->scale()) && result->scale() > 0 ? result : std::nullopt;
}

std::optional<double> Quantization::quantize(double number) const {
  const double steps = number / scale();
  if (std::isnan(steps)) return std::nullopt;
  const double error = 2 * epsilon(realType);
  const auto rounded = [&](double value) {
    return std::clamp(std::round(value) + zeroPoint(), lowestValue(type), highestValue(type));
  };
  if (rounded(steps * (1 - error)) != rounded(steps * (1 + error))) return std::nullopt;
  return rounded(steps);
}

double Quantization::dequantize(double quantized) const {
  return roundTo(realType, (quantized - zeroPoint()) * scale());
}

}  // namespace onnxfold
