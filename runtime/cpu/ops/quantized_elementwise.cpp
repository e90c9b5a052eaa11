// Operators on 8-bit data that are computed in float, and the conversions between the two.

#include <cmath>

#include "core/ops/microsoft_params.h"
#include "runtime/cpu/kernels/row_kernels.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/quantization.h"
#include "runtime/cpu/ops/sweep.h"

namespace onnxfold::cpu {
namespace {

constexpr const char* kNeedsConstants = "it needs 8-bit data, and scales and zero points that are constant";

std::string validateConversion(const Node& node) { return Quantization::of(node) ? "" : kNeedsConstants; }

Step lowerConversion(const Node& node, const Lowering& lowering, const CpuContext& context) {
  Program program;
  if (isByte(node.input(0).type())) {
    Quantization::of(node)->dequantize(program, node.input(0));
  } else {
    Quantization::of(node)->quantize(program, program.read(node.input(0)));
  }
  return lowerSweep(program, {&node}, node.output(), lowering, context);
}

/// Each data input comes with its scale and zero point. Those of the result follow.
size_t dataInputs(const Node& node) { return node.is(Op::QLinearAdd) || node.is(Op::QLinearMul) ? 2 : 1; }

std::optional<Quantization> ofInput(const Node& node, size_t index) {
  return Quantization::fromInputs(node, 3 * index + 1, node.input(3 * index).type());
}

std::optional<Quantization> ofResult(const Node& node) {
  return Quantization::fromInputs(node, 3 * dataInputs(node), node.output().type());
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
  return lowerSweep(program, {&node}, node.output(), lowering, context);
}

class DynamicQuantizeKernel final : public Kernel {
 public:
  explicit DynamicQuantizeKernel(const CpuContext& context) : context_(context), ranges_(context.pool.threads()) {}

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[0].host<float>();
    size_ = bindings.inputs[0].layout.size();
    out_ = bindings.outputs[0].host<uint8_t>();
    scale_ = bindings.outputs[1].host<float>();
    zero_ = bindings.outputs[2].host<uint8_t>();
  }

  void run() override {
    const auto [low, high] = findRange();
    *scale_ = low == high ? 1 : (high - low) / 255;
    // In this order, NaN gives 0.
    *zero_ = static_cast<uint8_t>(std::min(255.F, std::max(0.F, std::nearbyint(-low / *scale_))));
    float scales[BlockOperand::kRepeats], zeros[BlockOperand::kRepeats];
    std::ranges::fill(scales, *scale_);
    std::ranges::fill(zeros, *zero_);
    const BlockFunction quantize = blockFunction(context_.isa, Function::QuantizeUnsigned);
    splitRange(context_, size_, 0.15 * static_cast<double>(size_), [&](int64_t first, int64_t end, int) {
      quantize({{{{in_ + first}, {scales, 0, 0}, {zeros, 0, 0}}}, out_ + first, 0, 1, end - first});
    });
  }

 private:
  using Bounds = std::array<float, 2>;

  Bounds findRange() {
    std::ranges::fill(ranges_, Bounds{});
    splitRange(context_, size_, 0.1 * static_cast<double>(size_), [&](int64_t first, int64_t end, int worker) {
      rowKernels(context_.isa).widenRange(in_ + first, end - first, ranges_[worker].data());
    });
    Bounds whole{};
    for (const Bounds& range : ranges_) whole = {std::min(whole[0], range[0]), std::max(whole[1], range[1])};
    return whole;
  }

  CpuContext context_;
  /// One per worker.
  std::vector<Bounds> ranges_;
  const float* in_ = nullptr;
  int64_t size_ = 0;
  uint8_t *out_ = nullptr, *zero_ = nullptr;
  float* scale_ = nullptr;
};

std::string validateDynamic(const Node& node) {
  return node.input(0).type() == ElementType::Float && node.outputCount() == 3
             ? ""
             : "it needs float data and three outputs";
}

Step lowerDynamic(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Ints order = lowering.layoutOf(node.input(0)).order();
  return {.nodes = {&node},
          .inputs = {inAxisOrder(node.input(0), order)},
          .outputs = {inAxisOrder(node.output(), order), rowMajor(node.output(1)), rowMajor(node.output(2))},
          .method = "range, then sweep",
          .kernel = std::make_unique<DynamicQuantizeKernel>(context)};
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

CpuOperator dynamicQuantizeOperator() { return {{Op::DynamicQuantizeLinear}, validateDynamic, lowerDynamic}; }

}  // namespace onnxfold::cpu
