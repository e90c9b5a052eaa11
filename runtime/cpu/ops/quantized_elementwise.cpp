// Operators on 8-bit data that are computed in float, and the conversions between the two.

#include "core/ops/microsoft_params.h"
#include "runtime/cpu/ops/elementwise_loop.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

constexpr const char* kNeedsConstants = "it needs 8-bit data, and scales and zero points that are constant";

std::string validateConversion(const Node& node) { return ByteQuantization::of(node) ? "" : kNeedsConstants; }

Step lowerConversion(const Node& node, const Lowering& lowering, const CpuContext& context) {
  Program program;
  if (isByte(node.input(0).type())) {
    ByteQuantization::of(node)->dequantize(program, node.input(0));
  } else {
    ByteQuantization::of(node)->quantize(program, program.read(node.input(0)));
  }
  return lowerElementwiseLoop(program, {&node}, node.output(), lowering, context);
}

/// Each data input comes with its scale and zero point. Those of the result follow.
size_t dataInputs(const Node& node) { return node.is(Op::QLinearAdd) || node.is(Op::QLinearMul) ? 2 : 1; }

std::optional<ByteQuantization> ofInput(const Node& node, size_t index) {
  return ByteQuantization::fromInputs(node, 3 * index + 1, node.input(3 * index).type());
}

std::optional<ByteQuantization> ofResult(const Node& node) {
  return ByteQuantization::fromInputs(node, 3 * dataInputs(node), node.output().type());
}

std::string validateQLinear(const Node& node) {
  return ofInput(node, 0) && ofInput(node, dataInputs(node) - 1) && ofResult(node) ? "" : kNeedsConstants;
}

Step lowerQLinear(const Node& node, const Lowering& lowering, const CpuContext& context) {
  Program program;
  std::vector<int> operands(dataInputs(node));
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = ofInput(node, i)->dequantize(program, node.input(3 * i));
  if (node.is(Op::QLinearLeakyRelu)) {
    program.apply(Op::LeakyRelu, operands, read<QLinearLeakyReluParams>(node).alpha);
  } else {
    program.apply(node.is(Op::QLinearAdd) ? Op::Add : node.is(Op::QLinearMul) ? Op::Mul : Op::Sigmoid, operands);
  }
  ofResult(node)->quantize(program, program.result);
  return lowerElementwiseLoop(program, {&node}, node.output(), lowering, context);
}

}  // namespace

CpuOperator quantizeOperator() {
  return {{Op::QuantizeLinear, Op::DequantizeLinear, Op::MsQuantizeLinear, Op::MsDequantizeLinear},
          validateConversion,
          lowerConversion};
}

CpuOperator qLinearElementwiseOperator() {
  return {{Op::QLinearAdd, Op::QLinearMul, Op::QLinearSigmoid, Op::QLinearLeakyRelu}, validateQLinear, lowerQLinear};
}

}  // namespace onnxfold::cpu
