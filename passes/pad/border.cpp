#include "passes/pad/border.h"

#include <cmath>

#include "core/tensor/convert.h"
#include "passes/match/permutation.h"
#include "passes/match/quantization.h"

namespace onnxfold::padding {
namespace {

using namespace match;

/// Notes that the fill is the lowest, if the type or the known range of `value` shows it.
void compareFillWith(Border& border, const Value& value) {
  if (!border.fill || (!isFloating(value.type()) && !isInteger(value.type()))) return;
  if (*border.fill <= value.facts().range.low || *border.fill <= lowestValue(value.type())) border.fillIsLowest = true;
}

void setFill(Border& border, std::optional<double> fill, bool keepsOrder) {
  border.fill = fill;
  border.source = nullptr;
  border.sourceAxis.reset();
  border.fillIsLowest = border.fillIsLowest && keepsOrder;
}

void carryThroughTranspose(Border& border, const Ints& perm) {
  border.begin = permuted(border.begin, perm);
  border.end = permuted(border.end, perm);
  border.inner = permuted(border.inner, perm);
  if (border.sourceAxis) border.sourceAxis = inverse(perm)[*border.sourceAxis];
}

void carryThroughCast(Border& border, ElementType from, ElementType to) {
  const auto isNumber = [](ElementType type) {
    return isInteger(type) || type == ElementType::Bool || (isFloating(type) && bitWidth(type) >= 16);
  };
  if (from == to) return;
  if (!border.fill || !isNumber(from) || !isNumber(to)) return setFill(border, std::nullopt, false);
  const double fill = *border.fill;
  if (isFloating(to)) return setFill(border, roundTo(to, fill), true);
  const bool fits = fill == std::trunc(fill) && fill >= lowestValue(to) && fill <= highestValue(to);
  setFill(border, fits ? border.fill : std::nullopt, holdsAllValuesOf(to, from));
}

void carryThroughQuantize(Border& border, const Node& node, std::optional<int64_t> axis) {
  if (const std::optional<Quantization> quantization = Quantization::perTensor(node)) {
    return setFill(border, border.fill ? quantization->quantize(*border.fill) : std::nullopt, true);
  }
  if (border.fill != 0.0) return setFill(border, std::nullopt, false);
  const Tensor* zeroPoint = node.constantInput(2);
  setFill(border, !node.hasInput(2) ? 0.0 : zeroPoint != nullptr ? zeroPoint->uniformValue() : std::nullopt, false);
  border.source = node.inputIf(2);
  border.sourceAxis = axis;
}

void carryThroughDequantize(Border& border, const Node& node, std::optional<int64_t> axis) {
  const std::optional<Quantization> quantization = Quantization::perTensor(node);
  if (quantization && border.fill) return setFill(border, quantization->dequantize(*border.fill), true);
  const bool isZero = (border.fill || border.sourceAxis == axis) && border.isFilledWith(node.inputIf(2));
  setFill(border, isZero ? std::optional(0.0) : std::nullopt, quantization.has_value());
}

Refusal carryThroughQuantization(Border& border, const Node& node) {
  const std::optional<QuantizeParams> params = tryRead<QuantizeParams>(node);
  if (!params) return "has scales of an unknown shape";
  if (params->blockSize != 0) return "works on blocks, which the padding shifts";
  if (params->axis && (*params->axis >= border.begin.size() || border.touches(*params->axis))) {
    return "has its scales along a padded axis";
  }
  if (isQuantize(&node)) {
    carryThroughQuantize(border, node, params->axis);
  } else {
    carryThroughDequantize(border, node, params->axis);
  }
  return {};
}

Refusal carryThroughClamp(Border& border, const Node& node) {
  const std::optional<ActivationParams> params = tryRead<ActivationParams>(node);
  if (!params) return "has bounds that are not constant";
  std::optional<double> fill = border.fill;
  if (fill) fill = node.is(Op::Relu) ? std::max(*fill, 0.0) : std::min(std::max(*fill, params->alpha), params->beta);
  setFill(border, fill, true);
  return {};
}

}  // namespace

Border Border::of(const Node& pad, const PadParams& params) {
  Border border{params.mode, params.begin, params.end};
  const Value& data = pad.input(0);
  for (size_t axis = 0; axis < params.begin.size(); ++axis) {
    const std::optional<Dim> size = data.facts().dim(static_cast<int64_t>(axis));
    border.inner.push_back(size ? *size : Dim::fresh());
  }
  if (params.mode != PadMode::Constant) return border;
  border.source = pad.inputIf(2);
  if (border.source != nullptr) {
    border.fill = dequantizedScalar(*border.source);
  } else if (params.value && (isFloating(params.value.type()) || isInteger(params.value.type()))) {
    border.fill = params.value.doubleAt(0);
  }
  compareFillWith(border, data);
  return border;
}

bool Border::isFilledWith(const Value* zeroPoint) const {
  if (zeroPoint == nullptr) return fill == 0.0;
  if (fill && zeroPoint->constant() != nullptr) return zeroPoint->constant()->uniformValue() == *fill;
  return source != nullptr && sameContents(source, zeroPoint);
}

bool isPassable(const Node& node) {
  return node.is(Op::Transpose) || node.is(Op::Cast) || node.is(Op::Relu) || node.is(Op::Clip) || isQuantize(&node) ||
         isDequantize(&node) || node.is(Op::DynamicQuantizeLinear);
}

Refusal carry(Border& border, const Node& node) {
  Refusal refusal;
  if (node.is(Op::Transpose)) {
    const std::optional<Ints> perm = permOf(&node);
    if (!perm || perm->size() != border.begin.size()) return "has an input of unknown rank";
    carryThroughTranspose(border, *perm);
  } else if (node.is(Op::Cast)) {
    carryThroughCast(border, node.input(0).type(), node.output().type());
  } else if (node.is(Op::DynamicQuantizeLinear)) {
    // The range that it measures always includes 0, so only that fill leaves scale and zero point as they are.
    if (border.fill != 0.0) return "measures its range over the fill value, which is not 0";
    setFill(border, std::nullopt, true);
    border.source = &node.output(2);
  } else if (node.is(Op::Relu) || node.is(Op::Clip)) {
    refusal = carryThroughClamp(border, node);
  } else {
    refusal = carryThroughQuantization(border, node);
  }
  compareFillWith(border, node.output());
  return refusal;
}

bool sameIsPortable(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 || window.strides[axis] > window.extent(axis) + 1) return false;
  }
  return !window.ceilMode;
}

}  // namespace onnxfold::padding
