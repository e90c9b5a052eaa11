#include "passes/fuse/patterns.h"

#include <algorithm>

namespace onnxfold::fuse {

std::optional<size_t> ownsInnerValues(const Node& root, const Operands& inputs) {
  constexpr size_t kLargestPattern = 32;
  const auto has = [](const auto& list, const auto* item) {
    return std::find(list.begin(), list.end(), item) != list.end();
  };
  std::vector<const Node*> nodes = {&root};
  Operands read;
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const Value* input : nodes[next]->inputs()) {
      read.push_back(input);
      // What is known element by element, such as a list of axes, is a parameter.
      if (input == nullptr || input->constant() != nullptr || input->facts().ints() || has(inputs, input)) continue;
      if (input->producer() == nullptr || nodes.size() == kLargestPattern) return std::nullopt;
      if (!has(nodes, input->producer())) nodes.push_back(input->producer());
    }
  }
  const auto readsOf = [&](const Value* value) {
    return static_cast<size_t>(std::count(read.begin(), read.end(), value));
  };
  for (size_t i = 1; i < nodes.size(); ++i) {
    if (nodes[i]->output().uses().size() != readsOf(&nodes[i]->output())) return std::nullopt;
  }
  return readsOf(inputs.front());
}

const Value& addExpand(Patch& patch, const Value& value, size_t rank, size_t axis, const Value& like,
                       int64_t likeAxis) {
  if (const std::optional<int64_t> size = (*like.shape())[likeAxis].constant()) {
    Ints shape(rank, 1);
    shape[axis] = *size;
    return patch.add(Op::Expand, {&value, &patch.list(shape)});
  }
  Operands parts;
  if (axis > 0) parts.push_back(&patch.list(Ints(axis, 1)));
  parts.push_back(&patch.add(Op::Gather, {&patch.add(Op::Shape, {&like}), &patch.list({likeAxis})}, AxisParams{0}));
  if (axis + 1 < rank) parts.push_back(&patch.list(Ints(rank - axis - 1, 1)));
  return patch.add(Op::Expand, {&value, &patch.add(Op::Concat, parts, AxisParams{0})});
}

}  // namespace onnxfold::fuse
