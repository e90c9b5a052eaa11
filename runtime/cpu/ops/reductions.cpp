#include <cmath>

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/cpu/ops/axis_fold.h"
#include "runtime/cpu/ops/layer_norm.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

Fold foldOf(Op op) {
  switch (op) {
    case Op::ReduceSumSquare:
    case Op::ReduceL2: return Fold::Squares;
    case Op::ReduceL1: return Fold::Magnitudes;
    case Op::ReduceProd: return Fold::Product;
    case Op::ReduceMax: return Fold::Max;
    case Op::ReduceMin: return Fold::Min;
    default: return Fold::Sum;
  }
}

/// A kernel that runs along some axes of one float input.
class AxisKernel : public Kernel {
 public:
  AxisKernel(Op op, AxisSplit split, const CpuContext& context)
      : op_(op), split_(std::move(split)), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[0].host<float>();
    out_ = bindings.outputs[0].host<float>();
  }

  void run() override {
    if (op_ == Op::Softmax || op_ == Op::LogSoftmax) {
      softmax();
    } else {
      reduce();
    }
  }

 private:
  void softmax() const {
    const RowKernels& kernels = rowKernels(context_.isa);
    const auto kernel = split_.inner == 1 ? kernels.softmaxRows : kernels.softmaxColumns;
    split_.forEachSpan(context_, in_, 0.5, [&](const RowSpan& span, int64_t offset, int64_t) {
      kernel(span, op_ == Op::LogSoftmax, out_ + offset);
    });
  }

  void reduce() const {
    split_.fold(context_, foldOf(op_), in_, nullptr, out_);
    const std::span results(out_, split_.outer * split_.inner);
    const auto length = static_cast<float>(split_.length);
    if (op_ == Op::ReduceMean) std::ranges::for_each(results, [=](float& sum) { sum /= length; });
    if (op_ == Op::ReduceL2) std::ranges::for_each(results, [](float& sum) { sum = std::sqrt(sum); });
    if (op_ == Op::ReduceLogSum) std::ranges::for_each(results, [](float& sum) { sum = std::log(sum); });
  }

  Op op_;
  AxisSplit split_;
  CpuContext context_;
  const float* in_ = nullptr;
  float* out_ = nullptr;
};

template <class Params>
std::string validateAxes(const Node& node) {
  if (!holdsFloats(node.input(0))) return "its data is not float";
  return tryRead<Params>(node) ? "" : "its axes are not constant";
}

Step alongAxes(const Node& node, AxisSplit split, const Ints& outputOrder, const CpuContext& context) {
  Step step{.nodes = {&node},
            .inputs = {inAxisOrder(node.input(0), split.order)},
            .outputs = {inAxisOrder(node.output(), outputOrder)},
            .method = split.inner == 1 ? "along rows" : "along columns"};
  step.kernel = std::make_unique<AxisKernel>(node.op(), std::move(split), context);
  return step;
}

Step lowerReduction(const Node& node, const Lowering& lowering, const CpuContext& context) {
  if (std::optional<Step> norm = lowerWrittenOutNorm(node, lowering, context)) return *std::move(norm);
  const auto params = read<ReduceParams>(node);
  const AxisSplit split(shapeOf(node.input(0)), lowering.layoutOf(node.input(0)).order(), params.axes);
  return alongAxes(node, split, params.keepDims ? split.order : withoutAxes(split.order, params.axes), context);
}

Step lowerSoftmax(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const auto params = read<SoftmaxParams>(node);
  const Shape shape = shapeOf(node.input(0));
  const Ints axes = axisRange(params.axis, params.coversTrailingAxes ? std::ssize(shape) : params.axis + 1);
  const AxisSplit split(shape, lowering.layoutOf(node.input(0)).order(), axes);
  return alongAxes(node, split, split.order, context);
}

}  // namespace

CpuOperator reductionOperator() {
  using enum Op;
  return {{ReduceSum, ReduceMean, ReduceSumSquare, ReduceL1, ReduceL2, ReduceLogSum, ReduceProd, ReduceMax, ReduceMin},
          validateAxes<ReduceParams>,
          lowerReduction};
}

CpuOperator softmaxOperator() { return {{Op::Softmax, Op::LogSoftmax}, validateAxes<SoftmaxParams>, lowerSoftmax}; }

}  // namespace onnxfold::cpu
