#pragma once

#include <unordered_set>

#include "core/ir/model.h"

namespace onnxfold {

/// The floats whose last digit decides a Floor, a Cast to an integer, a comparison or another discontinuity further on.
/// Models rely on such values being exact: 25 white pixels divided by 25 are 255, but times 0.04 they are not.
class DiscontinuityInputs {
 public:
  /// Forgets what it knew, and looks at every node. They must have their facts.
  void scan(const Model& model);
  /// Looks at a node that is new, and at those of its subgraphs.
  void add(const Node& node, const Model& model);
  /// Adds a value, and those that it is computed from.
  void add(const Value& value);

  bool contains(const Value& value) const { return ids_.contains(value.id()); }

 private:
  void addIfDiscontinuous(const Node& node, const Model& model);

  std::unordered_set<uint64_t> ids_;
};

}  // namespace onnxfold
