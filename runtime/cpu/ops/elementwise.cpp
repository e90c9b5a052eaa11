#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/sweep.h"

namespace onnxfold::cpu {
namespace {

class SweepKernel final : public Kernel {
 public:
  SweepKernel(Sweep sweep, const CpuContext& context) : sweep_(std::move(sweep)), context_(context) {}

  void prepare(const KernelBindings& bindings) override { sweep_.prepare(bindings.inputs, &bindings.outputs[0]); }

  void run() override {
    constexpr double kNanosecondsPerPass = 0.15;
    const int64_t rows = sweep_.rows(), columns = sweep_.columns();
    const double cost = kNanosecondsPerPass * static_cast<double>(rows * columns * (sweep_.passes() + 1));
    if (rows >= context_.tasksFor(cost)) {
      splitRange(context_, rows, cost,
                 [&](int64_t first, int64_t end, int) { sweep_.run({nullptr, 0, first, end - first, 0, columns}); });
      return;
    }
    // Whole cache lines, so that no two threads write to one.
    constexpr int64_t kLine = 64;
    splitRange(context_, (columns + kLine - 1) / kLine, cost, [&](int64_t first, int64_t end, int) {
      sweep_.run({nullptr, 0, 0, rows, first * kLine, std::min(end * kLine, columns) - first * kLine});
    });
  }

 private:
  Sweep sweep_;
  CpuContext context_;
};

/// That of a computed source of the full shape, a dense one if there is a choice.
Ints chooseOrder(const Program& program, const Shape& shape, const Lowering& lowering) {
  Ints order = axisRange(0, static_cast<int64_t>(shape.size()));
  int64_t best = 0;
  for (const Program::Term& term : program.terms) {
    if (!term.source.value || term.source.shape != shape) continue;
    const Layout layout = lowering.layoutOf(*term.source.value);
    bool repeats = false;
    for (size_t axis = 0; axis < shape.size(); ++axis) repeats |= shape[axis] > 1 && layout.strides[axis] == 0;
    const int64_t merit = repeats ? 0 : layout.isDense() ? 2 : 1;
    if (merit > best) order = layout.order();
    best = std::max(best, merit);
  }
  return order;
}

std::string validateElementwise(const Node& node) {
  return startsElementwiseGroup(node, groupLimits()) ? "" : "it is no elementwise function of float data";
}

Step lowerElementwise(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const ElementwiseGroup group = groupElementwise(node, lowering, groupLimits());
  return lowerSweep(Program(group), group.nodes, *group.output, lowering, context);
}

}  // namespace

Step lowerSweep(Program program, std::vector<const Node*> nodes, const Value& output, const Lowering& lowering,
                const CpuContext& context) {
  const Shape shape = shapeOf(output);
  const Ints order = chooseOrder(program, shape, lowering);
  Step step{.nodes = std::move(nodes), .method = "sweep"};
  step.outputs.push_back({&output, Layout::ordered(heldType(output), shape, order), true});
  Sweep sweep(std::move(program), shape, order, false, context.isa, lowering, step);
  step.kernel = std::make_unique<SweepKernel>(std::move(sweep), context);
  return step;
}

CpuOperator elementwiseOperator() {
  std::vector<Op> ops{Op::BatchNormalization, Op::Sum, Op::Mean, Op::CastLike, Op::BiasGelu};
  for (int op = 0; op < static_cast<int>(Op::Count); ++op) {
    if (Program::hasInstruction(static_cast<Op>(op))) ops.push_back(static_cast<Op>(op));
  }
  return {ops, validateElementwise, lowerElementwise};
}

}  // namespace onnxfold::cpu
