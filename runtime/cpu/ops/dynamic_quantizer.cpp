#include "runtime/cpu/ops/dynamic_quantizer.h"

#include <cmath>

#include "runtime/cpu/kernels/elementwise_kernels.h"
#include "runtime/cpu/kernels/row_kernels.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

class DynamicQuantizeKernel final : public Kernel {
 public:
  explicit DynamicQuantizeKernel(const CpuContext& context) : quantizer_(context) {}

  void prepare(const KernelBindings& bindings) override {
    in_ = std::span(bindings.inputs[0].host<float>(), bindings.inputs[0].layout.size());
    out_ = bindings.outputs[0].host<uint8_t>();
    scale_ = bindings.outputs[1].host<float>();
    zero_ = bindings.outputs[2].host<uint8_t>();
  }

  void run() override {
    const DynamicQuantizer::Result result = quantizer_.quantize(in_, out_);
    *scale_ = result.scale;
    *zero_ = result.zero;
  }

 private:
  DynamicQuantizer quantizer_;
  std::span<const float> in_;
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
          .method = "range, then elementwise",
          .kernel = std::make_unique<DynamicQuantizeKernel>(context)};
}

}  // namespace

DynamicQuantizer::Bounds DynamicQuantizer::findRange(std::span<const float> in) {
  std::ranges::fill(ranges_, Bounds{});
  splitRange(context_, std::ssize(in), 0.1 * static_cast<double>(in.size()),
             [&](int64_t first, int64_t end, int worker) {
               rowKernels(context_.isa).widenRange(&in[first], end - first, ranges_[worker].data());
             });
  Bounds whole{};
  for (const Bounds& range : ranges_) whole = {std::min(whole[0], range[0]), std::max(whole[1], range[1])};
  return whole;
}

DynamicQuantizer::Result DynamicQuantizer::quantize(std::span<const float> in, uint8_t* out) {
  const auto [low, high] = findRange(in);
  const float scale = low == high ? 1 : (high - low) / 255;
  // In this order, NaN gives 0.
  const float zero = std::min(255.F, std::max(0.F, std::nearbyint(-low / scale)));
  float scales[BlockOperand::kRepeats], zeros[BlockOperand::kRepeats];
  std::ranges::fill(scales, scale);
  std::ranges::fill(zeros, zero);
  const BlockFunction function = blockFunction(context_.isa, Function::QuantizeUnsigned);
  splitRange(context_, std::ssize(in), 0.15 * static_cast<double>(in.size()), [&](int64_t first, int64_t end, int) {
    function({{{{&in[first]}, {scales, 0, 0}, {zeros, 0, 0}}}, out + first, 0, 1, end - first});
  });
  return {scale, static_cast<uint8_t>(zero)};
}

CpuOperator dynamicQuantizeOperator() { return {{Op::DynamicQuantizeLinear}, validateDynamic, lowerDynamic}; }

}  // namespace onnxfold::cpu
