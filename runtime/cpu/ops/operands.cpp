#include "runtime/cpu/ops/operands.h"

#include "runtime/cpu/ops/loop_nest.h"

namespace onnxfold::cpu {

ElementType heldType(const Value& value) {
  return value.type() == ElementType::Float16 ? ElementType::Float : value.type();
}

std::optional<float> scalarOf(const Value& value) {
  const Tensor* constant = value.constant();
  if (!constant || constant->size() != 1) return std::nullopt;
  return static_cast<float>(constant->doubleAt(0));
}

const Value& otherInput(const Node& node, const Value& input) { return node.input(&node.input(0) == &input ? 1 : 0); }

Operand rowMajor(const Value& value) { return {&value, Layout::dense(heldType(value), shapeOf(value))}; }

Operand inAxisOrder(const Value& value, const Ints& order) {
  return {&value, Layout::ordered(heldType(value), shapeOf(value), order)};
}

Operand asItLies(const Value& value, const Lowering& lowering) {
  const Layout layout = lowering.layoutOf(value);
  return layout.type == heldType(value) ? Operand{&value, layout} : inAxisOrder(value, layout.order());
}

Ints orderOfSources(const Operands& sources, const Shape& shape, const Lowering& lowering) {
  Ints order = axisRange(0, std::ssize(shape));
  int best = 0;
  for (const Value* source : sources) {
    if (!source || source->constant() || shapeOf(*source) != shape) continue;
    const Layout layout = lowering.layoutOf(*source);
    bool repeats = false;
    for (size_t axis = 0; axis < shape.size(); ++axis) repeats |= shape[axis] > 1 && layout.strides[axis] == 0;
    const int merit = repeats ? 0 : layout.isDense() ? 2 : 1;
    if (merit > best) order = layout.order();
    best = std::max(best, merit);
  }
  return order;
}

Ints trailingOrder(const Ints& order, size_t rank) {
  const int64_t missing = std::ssize(order) - static_cast<int64_t>(rank);
  Ints own;
  for (int64_t axis : order) {
    if (axis >= missing) own.push_back(axis - missing);
  }
  return own;
}

bool suitsElementwiseLoop(const Layout& layout, const Shape& shape, const Ints& order) {
  return LoopNest(shape, order, {layout.broadcastTo(shape).strides}).takeInnermost().strides[0] <= 1;
}

Operand forElementwiseLoop(const Value& value, const Shape& shape, const Ints& order, const Lowering& lowering) {
  const Layout layout = lowering.layoutOf(value);
  if (layout.type == heldType(value) && suitsElementwiseLoop(layout, shape, order)) return {&value, layout};
  return inAxisOrder(value, trailingOrder(order, layout.shape.size()));
}

OptionalOperand OptionalOperand::input(Step& step, const Node& node, size_t index) {
  return node.hasInput(index) ? OptionalOperand(step.inputs, rowMajor(node.input(index))) : OptionalOperand();
}

OptionalOperand OptionalOperand::output(Step& step, const Node& node, size_t index) {
  return node.usesOutput(index) ? OptionalOperand(step.outputs, rowMajor(node.output(index))) : OptionalOperand();
}

}  // namespace onnxfold::cpu
