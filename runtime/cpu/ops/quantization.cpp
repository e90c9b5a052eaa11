#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

/// `shape` is that which the scales get.
std::optional<ByteQuantization> asFloats(const std::optional<Quantization>& found, const Shape& shape = {}) {
  const int64_t count = shape.empty() ? 1 : shape[0];
  if (!found || !isByte(found->type) || found->scales.type() != ElementType::Float || found->scales.size() != count)
    return std::nullopt;
  const Floats zeros = found->zeroPoints ? found->zeroPoints.toFloats() : Floats(count);
  return ByteQuantization{found->type, found->scales.reshaped(shape), Tensor::of(shape, zeros), found->params.axis};
}

}  // namespace

std::optional<ByteQuantization> ByteQuantization::of(const Node& node) {
  const std::optional<Quantization> found = Quantization::of(node);
  if (!found || found->realType != ElementType::Float || found->params.blockSize > 0) return std::nullopt;
  const QuantizeParams& params = found->params;
  if (params.precision != ElementType::Undefined && params.precision != ElementType::Float) return std::nullopt;
  if (!params.axis) return asFloats(found);
  const Shape tensor = shapeOf(node.output());
  Shape shape(tensor.size() - *params.axis, 1);
  shape[0] = tensor[*params.axis];
  return asFloats(found, shape);
}

std::optional<ByteQuantization> ByteQuantization::fromInputs(const Node& node, size_t index, ElementType type) {
  return asFloats(Quantization::ofInputs(node, index, type));
}

int ByteQuantization::dequantize(Program& program, const Value& bytes) const {
  const Function function = type == ElementType::Int8 ? Function::DequantizeSigned : Function::DequantizeUnsigned;
  return program.apply(function, {program.read(bytes), program.constant(scale), program.constant(zero)});
}

int ByteQuantization::quantize(Program& program, int term) const {
  const Function function = type == ElementType::Int8 ? Function::QuantizeSigned : Function::QuantizeUnsigned;
  return program.apply(function, {term, program.constant(scale), program.constant(zero)});
}

const Node* dequantizerOf(const Value& value) {
  const Node* node = value.producer();
  return isDequantize(node) && ByteQuantization::of(*node) ? node : nullptr;
}

const Node* quantizerOf(const Value& value) {
  const Node* node = value.soleUser();
  return isQuantize(node) && &node->input(0) == &value && ByteQuantization::of(*node) ? node : nullptr;
}

Program withDequantization(const Program& program, const Lowering& lowering) {
  Program result = program;
  result.replaceSources([&](Program& rewritten, const Value& value) -> std::optional<int> {
    const Node* node = dequantizerOf(value);
    if (!node || !lowering.isAvailable(node->input(0))) return std::nullopt;
    return ByteQuantization::of(*node)->dequantize(rewritten, node->input(0));
  });
  return result;
}

}  // namespace onnxfold::cpu
