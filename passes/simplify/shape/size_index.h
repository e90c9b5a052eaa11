#pragma once

#include <unordered_map>

#include "core/ir/graph.h"

namespace onnxfold::shapes {

/// Where the sizes that a graph has met so far can be had: in the elements of a value, or in a tensor's shape.
/// It is filled in topological order, so whatever it gives is the earliest of its kind.
class SizeIndex {
 public:
  /// Whether the value is an integer tensor of known elements, not all of which are numbers.
  static bool holdsSizes(const Value& value);

  void addSizes(const Value& value);
  void addTensor(const Value& value);

  /// Null if there is none.
  const Value* find(ElementType type, const Dims& shape, const Dims& elements) const;
  /// A few int64 lists that have this size among their elements.
  Operands listsWith(const Dim& size) const { return living(lists_, size); }
  /// A few tensors that have it in their shape.
  Operands tensorsWith(const Dim& size) const { return living(tensors_, size); }

 private:
  using Table = std::unordered_map<uint64_t, Operands>;
  static Operands living(const Table& table, const Dim& size);

  Table values_, lists_, tensors_;
};

}  // namespace onnxfold::shapes
