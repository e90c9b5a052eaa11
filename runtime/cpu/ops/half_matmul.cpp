// A few rows times a large matrix of float16. That takes as long as reading the weights does, so they stay float16 and
// are widened in registers.

#include <cstring>

#include "core/base/checked.h"
#include "runtime/cpu/kernels/half_kernels.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/output_stage.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kMostRows = 4;
/// Fewer weights fit into the L2 cache even as floats.
constexpr int64_t kFewestWeights = 1 << 17;
constexpr int64_t kPanel = HalfKernels::kPanel;

class HalfMatMulKernel final : public Kernel {
 public:
  HalfMatMulKernel(const Node& node, const Lowering& lowering, const CpuContext& context, Step& step)
      : context_(context),
        weights_(*node.constantInput(1)),
        transposed_(read<GemmParams>(node).transB),
        depth_(weights_.dim(transposed_ ? 1 : 0)),
        columns_(weights_.size() / depth_),
        rows_(sizeOf(node.output()) / columns_),
        stage_(node.output(), rowMajorOrder(*node.output().rank()), lowering, context),
        bias_(node.hasInput(2) ? node.constantInput(2)->toFloats() : stage_.takeBias()) {
    bias_.resize(roundUp(columns_, kPanel));
    step.inputs = {rowMajor(node.input(0))};
    step.outputs = {rowMajor(stage_.output())};
    stage_.addTo(step, lowering);
  }

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[0].host<float>();
    out_ = bindings.outputs[0].host<float>();
    const Memory& memory = bindings.weights.packed(
        {weights_}, cat("half panels ", depth_, transposed_ ? " transposed" : ""), [&] { return pack(); });
    packed_ = reinterpret_cast<const uint16_t*>(memory.host());
    stage_.prepare(bindings.inputs);
  }

  void run() override {
    splitRange(
        context_, ceilDiv(columns_, kPanel), 0.05 * static_cast<double>(weights_.size()),
        [&](int64_t first, int64_t end, int) {
          const int64_t begin = first * kPanel, stop = std::min(end * kPanel, columns_);
          for (int64_t column = begin; column < stop; column += kPanel) {
            for (int64_t row = 0; row < rows_; ++row) {
              float sums[kPanel];
              std::copy_n(&bias_[column], kPanel, sums);
              halfKernels(context_.isa).addRowTimesPanel(in_ + row * depth_, depth_, packed_ + column * depth_, sums);
              std::copy_n(sums, std::min(kPanel, stop - column), out_ + row * columns_ + column);
            }
          }
          stage_.apply({out_ + begin, columns_, 0, rows_, begin, stop - begin});
        });
  }

 private:
  std::unique_ptr<Memory> pack() const {
    constexpr size_t kHalf = sizeof(uint16_t);
    std::unique_ptr<Memory> memory = allocateHostMemory(roundUp(columns_, kPanel) * depth_ * kHalf);
    const Tensor stored = weights_.materialized();
    const std::byte* from = stored.bytes().data();
    std::byte* to = memory->host();
    for (int64_t column = 0; column < columns_; column += kPanel) {
      const int64_t count = std::min(kPanel, columns_ - column);
      for (int64_t step = 0; step < depth_; ++step, to += kPanel * kHalf) {
        if (count < kPanel) std::memset(to, 0, kPanel * kHalf);
        if (!transposed_) std::memcpy(to, from + (step * columns_ + column) * kHalf, count * kHalf);
        for (int64_t i = 0; transposed_ && i < count; ++i)
          std::memcpy(to + i * kHalf, from + ((column + i) * depth_ + step) * kHalf, kHalf);
      }
    }
    return memory;
  }

  CpuContext context_;
  Tensor weights_;
  bool transposed_;
  int64_t depth_, columns_, rows_;
  OutputStage stage_;
  Floats bias_;
  const float* in_ = nullptr;
  const uint16_t* packed_ = nullptr;
  float* out_ = nullptr;
};

bool suitsHalves(const Node& node) {
  const Tensor* weights = node.constantInput(1);
  if (!weights || weights->type() != ElementType::Float16 || weights->rank() != 2 || weights->size() < kFewestWeights)
    return false;
  const auto params = read<GemmParams>(node);
  const int64_t columns = weights->dim(params.transB ? 0 : 1);
  const Tensor* bias = node.constantInput(2);
  if (node.hasInput(2) && (!bias || bias->shape() != Shape{columns})) return false;
  return !params.transA && params.alpha == 1 && params.beta == 1 && sizeOf(node.output()) <= kMostRows * columns;
}

std::string validateHalves(const Node& node) {
  const std::string refusal = matMulOperator().validate(node);
  return !refusal.empty() || suitsHalves(node) ? refusal : "it is no product of a few rows and large float16 weights";
}

Step lowerHalves(const Node& node, const Lowering& lowering, const CpuContext& context) {
  Step step{.nodes = {&node}, .method = "float16 weights"};
  step.kernel = std::make_unique<HalfMatMulKernel>(node, lowering, context, step);
  return step;
}

}  // namespace

CpuOperator halfMatMulOperator() { return {{Op::MatMul, Op::Gemm}, validateHalves, lowerHalves}; }

}  // namespace onnxfold::cpu
