#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

bool quantizes(const Node& node) { return node.is(Op::QuantizeLinear) || node.is(Op::MsQuantizeLinear); }
bool dequantizes(const Node& node) { return node.is(Op::DequantizeLinear) || node.is(Op::MsDequantizeLinear); }

/// `shape` is that which the scales get.
std::optional<Quantization> readConstants(const Node& node, size_t index, ElementType type, const Shape& shape) {
  const Tensor *scale = node.constantInput(index), *zero = node.constantInput(index + 1);
  const int64_t count = shape.empty() ? 1 : shape[0];
  if (!isByte(type) || !scale || scale->type() != ElementType::Float || scale->size() != count) return std::nullopt;
  if (node.hasInput(index + 1) && (!zero || zero->type() != type || zero->size() != count)) return std::nullopt;
  return Quantization{type, scale->reshaped(shape), Tensor::of(shape, zero ? zero->toFloats() : Floats(count))};
}

}  // namespace

bool isByte(ElementType type) { return type == ElementType::UInt8 || type == ElementType::Int8; }

std::optional<Quantization> Quantization::of(const Node& node) {
  if (!quantizes(node) && !dequantizes(node)) return std::nullopt;
  const Value &bytes = quantizes(node) ? node.output() : node.input(0),
              &floats = quantizes(node) ? node.input(0) : node.output();
  const std::optional<QuantizeParams> params = tryRead<QuantizeParams>(node);
  if (!params || floats.type() != ElementType::Float || params->blockSize > 0) return std::nullopt;
  if (params->precision != ElementType::Undefined && params->precision != ElementType::Float) return std::nullopt;
  if (std::optional<Quantization> whole = fromInputs(node, 1, bytes.type()); whole || !params->axis) return whole;
  const Shape tensor = shapeOf(bytes);
  Shape shape(tensor.size() - *params->axis, 1);
  shape[0] = tensor[*params->axis];
  std::optional<Quantization> result = readConstants(node, 1, bytes.type(), shape);
  if (result) result->axis = params->axis;
  return result;
}

std::optional<Quantization> Quantization::fromInputs(const Node& node, size_t index, ElementType type) {
  return readConstants(node, index, type, {});
}

int Quantization::dequantize(Program& program, const Value& bytes) const {
  const Function function = type == ElementType::Int8 ? Function::DequantizeSigned : Function::DequantizeUnsigned;
  return program.apply(function, {program.read(bytes), program.constant(scale), program.constant(zero)});
}

int Quantization::quantize(Program& program, int term) const {
  const Function function = type == ElementType::Int8 ? Function::QuantizeSigned : Function::QuantizeUnsigned;
  return program.apply(function, {term, program.constant(scale), program.constant(zero)});
}

const Node* dequantizerOf(const Value& value) {
  const Node* node = value.producer();
  return node && dequantizes(*node) && Quantization::of(*node) ? node : nullptr;
}

const Node* quantizerOf(const Value& value) {
  const Node* node = value.soleUser();
  return node && quantizes(*node) && &node->input(0) == &value && Quantization::of(*node) ? node : nullptr;
}

Program withDequantization(const Program& program, const Lowering& lowering) {
  Program result = program;
  result.replaceSources([&](Program& rewritten, const Value& value) -> std::optional<int> {
    const Node* node = dequantizerOf(value);
    if (!node || !lowering.isAvailable(node->input(0))) return std::nullopt;
    return Quantization::of(*node)->dequantize(rewritten, node->input(0));
  });
  return result;
}

}  // namespace onnxfold::cpu
