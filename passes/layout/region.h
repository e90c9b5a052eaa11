#pragma once

#include <unordered_map>
#include <unordered_set>

#include "passes/layout/transposable.h"

namespace onnxfold::layout {

/// Nodes that are transposed together. Only the values that enter or leave them then need a Transpose, and where
/// there is one already, the two merge or cancel.
class Region {
 public:
  /// The members are in topological order, and all allow the perm.
  Region(std::vector<const Transposable*> members, Ints perm);

  /// By how many the graph's Transposes would grow. Very high where one would land inside a Q/DQ group.
  int64_t cost() const { return cost_; }
  Outcome transpose(Patch& patch) const;

 private:
  using ValueMap = std::unordered_map<const Value*, const Value*>;

  bool contains(const Node* node) const { return nodes_.contains(node); }
  int64_t costOfEntry(const Value& value, size_t reads, const Node& reader);
  int64_t costOfExit(const Value& value, const Ints& perm);
  const Value& enter(Patch& patch, const Value& value, const ValueMap& transposed) const;
  void leave(Patch& patch, const Value& value, const Value& transposed, const Ints& perm) const;

  std::vector<const Transposable*> members_;
  Ints perm_;
  std::unordered_set<const Node*> nodes_;
  /// Transposes that lead from one member to another.
  std::unordered_set<const Node*> innerTransposes_;
  bool endsInWeight_ = false;
  int64_t cost_ = 0;
};

}  // namespace onnxfold::layout
