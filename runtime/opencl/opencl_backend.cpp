#include "runtime/opencl/opencl_backend.h"

#include <algorithm>
#include <limits>

#include "runtime/opencl/ops/epilogue.h"
#include "runtime/opencl/ops/operators.h"
#include "runtime/plan/attention_operands.h"

namespace onnxfold {
namespace opencl {
namespace {

/// Kernels count in 32 bits.
constexpr int64_t kMaxElements = int64_t{1} << 30;

struct Family {
  std::vector<Op> ops;
  std::string (*refuse)(const Node&);
  Step (*lower)(const Node&, StepBuilder);
};

/// Elementwise nodes on floats make chains, and need no entry.
const Family* familyOf(Op op) {
  using enum Op;
  static const std::vector<Family> families{
      {{Conv, ConvInteger, ConvTranspose, FusedConv, QLinearConv}, refuseConv, lowerConv},
      {{FusedGemm, FusedMatMul, Gemm, MatMul, MatMulInteger, QGemm, QLinearMatMul}, refuseMatMul, lowerMatMul},
      {{Attention, MultiHeadAttention}, refuseAttentionOperator, lowerAttention},
      {{GroupQueryAttention}, refuseGroupQueryAttention, lowerGroupQueryAttention},
      {{AveragePool, LpPool, MaxPool}, refusePool, lowerPool},
      {{GlobalAveragePool, GlobalLpPool, GlobalMaxPool, ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax,
        ReduceMean, ReduceMin, ReduceProd, ReduceSum, ReduceSumSquare},
       refuseReduce,
       lowerReduce},
      {{InstanceNormalization, LayerNormalization, LogSoftmax, RMSNormalization, Softmax},
       refuseNormalize,
       lowerNormalize},
      {{Add, And, Cast, CastLike, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, Mul, Not, Or, Sub, Where, Xor},
       refuseTypedMap,
       lowerTypedMap},
      {{DequantizeLinear, MsDequantizeLinear, MsQuantizeLinear, QLinearAdd, QLinearMul, QuantizeLinear},
       refuseQuantizedMap,
       lowerQuantizedMap},
      {{Gather}, refuseMove, lowerGather},
      {{Pad}, refuseMove, lowerPad},
      {{Slice}, refuseMove, lowerSlice},
      {{Resize, Upsample}, refuseResize, lowerResize},
  };
  for (const Family& family : families) {
    if (std::find(family.ops.begin(), family.ops.end(), op) != family.ops.end()) return &family;
  }
  return nullptr;
}

Operands operandsOf(const Node& node) {
  Operands values = node.inputs();
  std::erase(values, nullptr);
  values.push_back(&node.output());
  return values;
}

class OpenClBackend final : public Backend {
 public:
  explicit OpenClBackend(const RuntimeOptions& options)
      : queue_(std::make_shared<Queue>(Device::shared(options.device), options.threads)),
        context_{queue_, Tuner(*queue_, options.tune), options.shortLived} {}

  std::string_view name() const override { return "opencl"; }
  std::string device() const override { return context_.device().info().name; }

  std::string validate(const Node& node) const override {
    const bool isChain = startsChain(node);
    const Family* family = familyOf(node.op());
    if (!isChain && family == nullptr) {
      return hasInstruction(node.op()) ? noKernelFor(node.input(0)) : "the operator has no OpenCL kernel";
    }
    for (const Value* value : operandsOf(node)) {
      const int64_t count = elementCount(shapeOf(*value));
      if (count > kMaxElements || storageBytes(value->type(), count) > context_.device().limits().bufferBytes) {
        return "a tensor is too large for the device";
      }
    }
    return isChain ? "" : family->refuse(node);
  }

  Step lower(const Node& node, const Lowering& lowering) override {
    const auto lowerer = startsChain(node) ? lowerChain : familyOf(node.op())->lower;
    return lowerer(node, StepBuilder(context_, node, lowering));
  }

  std::unique_ptr<Kernel> makeCopy() override { return makeKernel(queue_, describeCopy()); }
  std::unique_ptr<Memory> allocate(size_t bytes) override { return queue_->allocate(bytes); }
  size_t alignment() const override { return 256; }
  double timeRun(Kernel& kernel) override {
    return queue_->time([&] { kernel.run(); });
  }

 private:
  std::shared_ptr<Queue> queue_;
  Context context_;
};

}  // namespace
}  // namespace opencl

std::unique_ptr<Backend> makeOpenClBackend(const RuntimeOptions& options) {
  return std::make_unique<opencl::OpenClBackend>(options);
}

bool hasOpenClKernel(Op op) {
  // The planner spells these out as elementwise instructions.
  const bool isSpelledOut = op == Op::BatchNormalization || op == Op::Sum;
  return isSpelledOut || opencl::familyOf(op) != nullptr || opencl::hasInstruction(op);
}

double measureOpenClPeak(int device) {
  constexpr int kChains = 4, kLanes = 16;
  constexpr double kLongEnoughMs = 10;
  const auto queue = std::make_shared<opencl::Queue>(opencl::Device::shared(device), 1);
  const int64_t items = int64_t{queue->device().info().computeUnits} * 4096;
  const std::unique_ptr<Memory> results = queue->allocate(items * 4 * sizeof(float));
  for (int64_t rounds = 64;; rounds *= 4) {
    const opencl::PreparedLaunches launches(*queue, [&](int groupLimit) {
      opencl::Launch launch({"peak"});
      launch.define("CHAINS", kChains).integer("rounds", rounds).real("factor", 0.5F).items(items, groupLimit);
      return std::vector{launch.output("y", {results.get(), 0, Layout::dense(ElementType::Float, {items * 4})})};
    });
    double ms = std::numeric_limits<double>::infinity();
    for (int run = 0; run < 3; ++run) ms = std::min(ms, queue->time([&] { launches.enqueue(); }));
    if (ms >= kLongEnoughMs) return 2e-6 * static_cast<double>(items * rounds * kChains * kLanes) / ms;
  }
}

}  // namespace onnxfold
