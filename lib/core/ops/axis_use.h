#pragma once

#include <functional>

#include "core/ops/op_view.h"

namespace onnxfold {

/// How a node depends on the order of its axes: what it takes to compute, from transposed inputs, transposed outputs.
struct AxisUse {
  /// Gives a list that is computed at run time, with its entries in another order.
  using Reorder = std::function<const Value&(const Value& list, const Ints& order)>;

  /// Nothing for a node that is bound to its layout, or whose parameters are not known. The ranks must be.
  static std::optional<AxisUse> of(const Node& node);

  /// The inputs that line up with the output, axis by axis.
  std::vector<size_t> inputs = {0};
  /// The axes of those that the output lacks.
  Ints dropped;
  /// Renumbers the axes in a draft that starts as a copy of the node. Null if the node names none.
  std::function<void(NodeDraft& draft, const Ints& perm, const Reorder& reorder)> permute;
  /// Null if any order will do.
  std::function<bool(const Ints& perm)> allows;
};

/// For OpInfo::axes.
template <size_t... kInputs>
std::optional<AxisUse> alignedInputs(const Node& /*node*/) {
  return AxisUse{{kInputs...}};
}
std::optional<AxisUse> argAxes(const Node& node);
std::optional<AxisUse> concatAxes(const Node& node);
std::optional<AxisUse> gatherAxes(const Node& node);
std::optional<AxisUse> padAxes(const Node& node);
std::optional<AxisUse> quantizerAxes(const Node& node);
std::optional<AxisUse> reductionAxes(const Node& node);
std::optional<AxisUse> resizeAxes(const Node& node);
std::optional<AxisUse> sliceAxes(const Node& node);
std::optional<AxisUse> softmaxAxes(const Node& node);
std::optional<AxisUse> splitAxes(const Node& node);
std::optional<AxisUse> tileAxes(const Node& node);

}  // namespace onnxfold
