#include "runtime/cpu/ops/integer_layer.h"

#include <cmath>

#include "core/base/checked.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

/// Deeper sums could pass 32 bits, which the float operators of a QDQ group would not.
constexpr int64_t kDeepestScaledSum = 32768;

bool convolves(const Node& node) { return node.is(Op::Conv) || node.is(Op::ConvInteger) || node.is(Op::QLinearConv); }

bool readConvolution(const Node& node, IntegerLayer& layer) {
  const Shape input = shapeOf(*layer.input), weights = shapeOf(*layer.weights);
  if (!layer.weights->constant() || input.size() < 3 || input.size() > 4 || weights.size() != input.size())
    return false;
  const auto params = read<ConvParams>(node);
  Window window = *params.window.withExplicitPads(Dims(input.begin() + 2, input.end()));
  if (input.size() == 3) {
    for (Ints* list : {&window.kernel, &window.strides, &window.dilations}) list->insert(list->begin(), 1);
    for (Ints* list : {&window.padsBegin, &window.padsEnd}) list->insert(list->begin(), 0);
  }
  layer.window = window;
  layer.convolutionGroups = params.group;
  layer.columns = weights[0];
  return input[1] == weights[1] * params.group && weights[0] % params.group == 0 &&
         std::equal(weights.rbegin(), weights.rend() - 2, window.kernel.rbegin());
}

/// The weights are one matrix, or one for each of the input's.
bool readProduct(const Node& node, IntegerLayer& layer) {
  const Shape input = shapeOf(*layer.input), weights = shapeOf(*layer.weights);
  if (input.empty() || weights.size() < 2) return false;
  if (node.is(Op::Gemm) || node.is(Op::QGemm)) {
    const auto params = read<GemmParams>(node);
    if (input.size() != 2 || params.transA || params.alpha != 1 || params.beta != 1) return false;
    layer.transposed = params.transB;
  }
  layer.columns = weights[weights.size() - (layer.transposed ? 2 : 1)];
  return weights.size() == 2 ||
         (input.size() == weights.size() && std::equal(input.begin(), input.end() - 2, weights.begin()));
}

bool readOperands(const Node& node, const Value& input, const Value* zero, const Value& weights, IntegerLayer& layer) {
  layer.nodes = {&node};
  layer.input = &input;
  layer.inputZero = zero;
  layer.weights = &weights;
  layer.output = &node.output();
  const bool inputFits = node.is(Op::DynamicQuantizeMatMul) ? input.type() == ElementType::Float : isByte(input.type());
  if (!inputFits || !isByte(weights.type())) return false;
  if (zero && (zero->type() != input.type() || sizeOf(*zero) != 1)) return false;
  if (!(convolves(node) ? readConvolution(node, layer) : readProduct(node, layer))) return false;
  requireRoomFor(checkedMul(layer.columns, 4 * sizeof(float)));
  layer.weightZeros = layer.bias = std::vector<int32_t>(layer.columns);
  layer.scale = Floats(layer.columns, 1);
  layer.offset = Floats(layer.columns);
  return true;
}

/// Spreads a constant of one value, or one per column, over `list`. A missing one changes nothing.
template <class T>
bool readColumns(const Value* value, std::vector<T>& list) {
  if (!value) return true;
  const Tensor* tensor = value->constant();
  if (!tensor || (tensor->size() != 1 && (tensor->size() != std::ssize(list) || tensor->dim(-1) != tensor->size())))
    return false;
  const std::vector<double> values = tensor->toDoubles();
  for (size_t i = 0; i < list.size(); ++i) list[i] = static_cast<T>(values[values.size() == 1 ? 0 : i]);
  return true;
}

bool readWeightZeros(const Value* zeros, IntegerLayer& layer) {
  return (!zeros || zeros->type() == layer.weights->type()) && readColumns(zeros, layer.weightZeros);
}

bool readScales(const Value& ofInput, const Value& ofWeights, IntegerLayer& layer) {
  const std::optional<float> factor = scalarOf(ofInput);
  if (!factor || ofWeights.type() != ElementType::Float || !readColumns(&ofWeights, layer.scale)) return false;
  for (float& scale : layer.scale) scale *= *factor;
  return true;
}

/// The result is clamped to [low, high] before it is quantized.
bool readResult(const std::optional<ByteQuantization>& result, IntegerLayer& layer, float low = -INFINITY,
                float high = INFINITY) {
  if (!result || result->axis) return false;
  const float step = result->scale.toFloats()[0];
  const uint8_t flip = result->type == ElementType::Int8 ? kTopBit : 0;
  const float zero = result->zero.toFloats()[0] + static_cast<float>(flip);
  if (!(step > 0) || !std::isfinite(step) || !(low <= high)) return false;
  const auto quantized = [&](float value) {
    return static_cast<uint8_t>(std::clamp(std::nearbyint(value / step) + zero, 0.F, 255.F));
  };
  layer.narrowing = {quantized(0), quantized(low), quantized(high), flip};
  bool finite = true;
  for (Floats* list : {&layer.scale, &layer.offset}) {
    for (float& value : *list) finite &= std::isfinite(value /= step);
  }
  return finite;
}

/// ConvInteger and MatMulInteger, and a Cast of the sums to float.
bool readIntegerOperator(const Node& node, IntegerLayer& layer) {
  if (!readOperands(node, node.input(0), node.inputIf(2), node.input(1), layer)) return false;
  const Node* cast = node.output().soleUserIf(Op::Cast);
  if (cast && cast->output().type() == ElementType::Float) {
    layer.nodes.push_back(cast);
    layer.output = &cast->output();
  }
  return readWeightZeros(node.inputIf(3), layer);
}

bool readQLinearOperator(const Node& node, IntegerLayer& layer) {
  const bool isGemm = node.is(Op::QGemm);
  const Value* bias = node.inputIf(isGemm ? 6 : 8);
  if (bias && bias->type() != ElementType::Int32) return false;
  if (!readOperands(node, node.input(0), node.inputIf(2), node.input(3), layer) ||
      !readWeightZeros(node.inputIf(5), layer) || !readScales(node.input(1), node.input(4), layer) ||
      !readColumns(bias, layer.bias)) {
    return false;
  }
  if (isGemm && !node.hasInput(7)) return node.output().type() == ElementType::Float;
  return readResult(ByteQuantization::fromInputs(node, isGemm ? 7 : 6, node.output().type()), layer);
}

/// MatMulIntegerToFloat, and DynamicQuantizeMatMul, which lacks the input's scale and zero point.
bool readScaledProduct(const Node& node, IntegerLayer& layer) {
  const bool isDynamic = node.is(Op::DynamicQuantizeMatMul);
  const size_t zeros = isDynamic ? 3 : 5;
  layer.inputScale = isDynamic ? nullptr : &node.input(2);
  if (!isDynamic && (layer.inputScale->type() != ElementType::Float || sizeOf(*layer.inputScale) != 1)) return false;
  return node.output().type() == ElementType::Float &&
         readOperands(node, node.input(0), isDynamic ? nullptr : node.inputIf(4), node.input(1), layer) &&
         readColumns(&node.input(isDynamic ? 2 : 3), layer.scale) && readWeightZeros(node.inputIf(zeros), layer) &&
         readColumns(node.inputIf(zeros + 1), layer.offset);
}

/// An optional Relu or Clip, and then a QuantizeLinear.
bool readQuantizer(IntegerLayer& layer) {
  ActivationParams clamp{Op::Clip, -INFINITY, INFINITY};
  const Node* next = layer.output->soleUser();
  if (next && (next->is(Op::Relu) || next->is(Op::Clip))) {
    const auto params = next->is(Op::Relu) ? ActivationParams{Op::Clip, 0, INFINITY} : tryRead<ActivationParams>(*next);
    if (!params) return false;
    clamp = *params;
    layer.nodes.push_back(next);
  }
  const Node* quantizer = quantizerOf(layer.nodes.back()->output());
  if (!quantizer) return false;
  layer.nodes.push_back(quantizer);
  layer.output = &quantizer->output();
  return readResult(ByteQuantization::of(*quantizer), layer, static_cast<float>(clamp.alpha),
                    static_cast<float>(clamp.beta));
}

/// Without a quantizer the result is float. A depthwise convolution is then faster in float too.
bool readEnd(IntegerLayer& layer) {
  IntegerLayer narrowed = layer;
  if (!readQuantizer(narrowed)) return layer.convolutionGroups == 1 && layer.weights->constant() != nullptr;
  layer = std::move(narrowed);
  return true;
}

bool readQdqGroup(const Node& node, IntegerLayer& layer) {
  const Node *input = dequantizerOf(node.input(0)), *weights = input ? dequantizerOf(node.input(1)) : nullptr;
  if (!weights || !readOperands(node, input->input(0), input->inputIf(2), weights->input(0), layer)) return false;
  const int64_t columnAxis = layer.window || layer.transposed ? 0 : *layer.weights->rank() - 1;
  const int64_t depth = layer.window ? sizeOf(*layer.weights) / layer.columns : shapeOf(*layer.input).back();
  return depth <= kDeepestScaledSum && ByteQuantization::of(*weights)->axis.value_or(columnAxis) == columnAxis &&
         readWeightZeros(weights->inputIf(2), layer) && readScales(input->input(1), weights->input(1), layer) &&
         readColumns(node.inputIf(2), layer.offset) && readEnd(layer);
}

bool readLayer(const Node& node, IntegerLayer& layer) {
  switch (node.op()) {
    case Op::ConvInteger:
    case Op::MatMulInteger: return readIntegerOperator(node, layer);
    case Op::QLinearConv:
    case Op::QLinearMatMul:
    case Op::QGemm: return readQLinearOperator(node, layer);
    case Op::MatMulIntegerToFloat:
    case Op::DynamicQuantizeMatMul: return readScaledProduct(node, layer);
    default: return readQdqGroup(node, layer);
  }
}

std::string validateLayer(const Node& node) {
  return IntegerLayer::match(node) ? "" : "it needs 8-bit data, constant scales, and at most two spatial axes";
}

Step lowerLayer(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const IntegerLayer layer = *IntegerLayer::match(node);
  return isIntegerDepthwise(layer) ? lowerIntegerDepthwise(layer, context) : lowerIntegerGemm(layer, lowering, context);
}

}  // namespace

std::optional<IntegerLayer> IntegerLayer::match(const Node& node) {
  IntegerLayer layer;
  return readLayer(node, layer) ? std::optional(std::move(layer)) : std::nullopt;
}

ImageShape::ImageShape(const Value& value) {
  const Shape shape = shapeOf(value);
  batch = shape[0];
  channels = shape[1];
  height = shape.size() == 4 ? shape[2] : 1;
  width = shape.back();
}

Operand layerOperand(const IntegerLayer& layer, const Value& value) {
  return layer.window ? inAxisOrder(value, channelsLastOrder(*value.rank())) : rowMajor(value);
}

uint8_t flipFor(ElementType type, DotFormat format) {
  return (type == ElementType::Int8) == (format == DotFormat::SignedQuads) ? 0 : kTopBit;
}

int32_t activationValue(uint8_t byte, ElementType type, DotFormat format) {
  const auto flipped = static_cast<uint8_t>(byte ^ flipFor(type, format));
  return format == DotFormat::SignedQuads ? static_cast<int8_t>(flipped) : flipped;
}

CpuOperator integerLayerOperator() {
  using enum Op;
  return {{ConvInteger, QLinearConv, MatMulInteger, QLinearMatMul, QGemm, MatMulIntegerToFloat, DynamicQuantizeMatMul,
           Conv, Gemm, MatMul},
          validateLayer,
          lowerLayer};
}

}  // namespace onnxfold::cpu
