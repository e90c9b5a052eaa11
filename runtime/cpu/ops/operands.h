#pragma once

#include <optional>

#include "runtime/cpu/ops/image.h"

/// What lowering asks about values.
namespace onnxfold::cpu {

/// The type in which kernels hold a value: float for float16.
ElementType heldType(const Value& value);

/// The element of a constant that has just one.
std::optional<float> scalarOf(const Value& value);
/// The other input of a node with two.
const Value& otherInput(const Node& node, const Value& input);

/// The value in its held type: row-major, with its axes in `order`, or with the strides that it has now.
Operand rowMajor(const Value& value);
Operand inAxisOrder(const Value& value, const Ints& order);
Operand asItLies(const Value& value, const Lowering& lowering);
/// For a result of `shape`: the axis order of a source of that shape, a dense one if there is a choice.
Ints orderOfSources(const Operands& sources, const Shape& shape, const Lowering& lowering);
/// The order of the last `rank` axes, counted from the first of them: that of a source which broadcasts.
Ints trailingOrder(const Ints& order, size_t rank);
/// Whether a source is contiguous or constant along the innermost axis of a result of `shape` and `order`.
bool suitsElementwiseLoop(const Layout& layout, const Shape& shape, const Ints& order);
/// The value in its held type and in such a layout.
Operand forElementwiseLoop(const Value& value, const Shape& shape, const Ints& order, const Lowering& lowering);

/// An operand that a step may lack.
class OptionalOperand {
 public:
  OptionalOperand() = default;
  /// Appends the operand to a step's inputs or outputs.
  OptionalOperand(std::vector<Operand>& list, Operand operand) : index_(std::ssize(list)) {
    list.push_back(std::move(operand));
  }
  /// Row-major, if the node has or uses it.
  static OptionalOperand input(Step& step, const Node& node, size_t index);
  static OptionalOperand output(Step& step, const Node& node, size_t index);

  explicit operator bool() const { return index_ >= 0; }
  const Binding& in(std::span<const Binding> bindings) const { return bindings[index_]; }
  /// Null if it is missing.
  template <class T = float>
  T* host(std::span<const Binding> bindings) const {
    return index_ < 0 ? nullptr : bindings[index_].host<T>();
  }

 private:
  int64_t index_ = -1;
};

}  // namespace onnxfold::cpu
