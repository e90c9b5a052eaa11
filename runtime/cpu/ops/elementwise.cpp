#include "runtime/backend/rebindable_kernel.h"
#include "runtime/cpu/ops/elementwise_loop.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

class ElementwiseKernel final : public RebindableKernel {
 public:
  ElementwiseKernel(ElementwiseLoop loop, const CpuContext& context) : loop_(std::move(loop)), context_(context) {}

  void prepare(const KernelBindings& bindings) override { loop_.prepare(bindings.inputs, &bindings.outputs[0]); }

  void run() override {
    constexpr double kNanosecondsPerPass = 0.15;
    const int64_t rows = loop_.rows(), columns = loop_.columns();
    const double cost = kNanosecondsPerPass * static_cast<double>(rows * columns * (loop_.passes() + 1));
    if (rows >= context_.tasksFor(cost)) {
      splitRange(context_, rows, cost,
                 [&](int64_t first, int64_t end, int) { loop_.run({nullptr, 0, first, end - first, 0, columns}); });
      return;
    }
    // Whole cache lines, so that no two threads write to one.
    constexpr int64_t kLine = 64;
    splitRange(context_, (columns + kLine - 1) / kLine, cost, [&](int64_t first, int64_t end, int) {
      loop_.run({nullptr, 0, 0, rows, first * kLine, std::min(end * kLine, columns) - first * kLine});
    });
  }

 private:
  ElementwiseLoop loop_;
  CpuContext context_;
};

std::string validateElementwise(const Node& node) {
  return startsElementwiseGroup(node, groupLimits()) ? "" : "it is no elementwise function of float data";
}

Step lowerElementwise(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const ElementwiseGroup group = groupElementwise(node, lowering, groupLimits());
  return lowerElementwiseLoop(Program(group), group.nodes, *group.output, lowering, context);
}

std::string validateBiasGelu(const Node& node) {
  const bool fits = node.hasInput(1) && holdsFloats(node.input(0)) && holdsFloats(node.input(1)) &&
                    node.input(0).rank() > 0 && shapeOf(node.input(1)) == Shape{shapeOf(node.input(0)).back()};
  return fits ? "" : "it needs float data and a bias for its last axis";
}

Step lowerBiasGelu(const Node& node, const Lowering& lowering, const CpuContext& context) {
  Program program;
  const int sum = program.apply(Op::Add, {program.read(node.input(0)), program.read(node.input(1))});
  program.apply(node.is(Op::FastGelu) ? Function::GeluTanh : Function::Gelu, {sum});
  return lowerElementwiseLoop(program, {&node}, node.output(), lowering, context);
}

/// Whether the value is float16 that only the caller reads, in just this order.
bool leavesAsHalves(const Value& value, const Layout& layout) {
  return value.type() == ElementType::Float16 && value.uses().size() == 1 && value.isGraphOutput() &&
         layout.matches(Layout::dense(layout.type, layout.shape));
}

}  // namespace

Step lowerElementwiseLoop(const Program& given, std::vector<const Node*> nodes, const Value& result,
                          const Lowering& lowering, const CpuContext& context) {
  Program program = withDequantization(given, lowering);
  const Node* quantizer = quantizerOf(result);
  if (quantizer) {
    ByteQuantization::of(*quantizer)->quantize(program, program.result);
    nodes.push_back(quantizer);
  }
  const Value& output = quantizer ? quantizer->output() : result;
  const Shape shape = shapeOf(output);
  Operands sources;
  for (const Program::Term& term : program.terms) sources.push_back(term.source.value);
  const Ints order = orderOfSources(sources, shape, lowering);
  Step step{.nodes = std::move(nodes), .method = "elementwise"};
  Layout layout = Layout::ordered(heldType(output), shape, order);
  if (leavesAsHalves(output, layout)) {
    program.apply(Function::NarrowToHalf, {program.result});
    layout.type = ElementType::Float16;
  }
  step.outputs.push_back({&output, layout, true});
  ElementwiseLoop loop(std::move(program), shape, order, false, context.isa, lowering, step);
  step.kernel = std::make_unique<ElementwiseKernel>(std::move(loop), context);
  return step;
}

CpuOperator biasGeluOperator() { return {{Op::BiasGelu, Op::FastGelu}, validateBiasGelu, lowerBiasGelu}; }

CpuOperator elementwiseOperator() {
  std::vector<Op> ops{Op::BatchNormalization, Op::Sum};
  for (int op = 0; op < static_cast<int>(Op::Count); ++op) {
    if (Program::hasInstruction(static_cast<Op>(op))) ops.push_back(static_cast<Op>(op));
  }
  return {ops, validateElementwise, lowerElementwise};
}

}  // namespace onnxfold::cpu
