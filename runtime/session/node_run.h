#pragma once

#include <functional>
#include <span>

#include "runtime/plan/plan.h"

namespace onnxfold {

/// Consecutive nodes, which other nodes may repeat on other values, as the layers of a decoder do.
class NodeRun {
 public:
  /// The nodes have no subgraphs, and must outlive it.
  NodeRun(std::span<const Node* const> nodes, const std::function<bool(const Value&)>& isNeededLater);

  std::span<const Node* const> nodes() const { return nodes_; }
  /// Whether both compute the same from the same inputs.
  bool repeats(const NodeRun& other) const;

  /// For a run that it repeats: its inputs under the names that those have there.
  Scope inputsAs(const NodeRun& other, const Scope& scope) const;
  /// The way back, for what a plan of the other run has computed and timed.
  void takeResults(const NodeRun& other, Scope& results, Scope& scope) const;
  void relabel(const NodeRun& other, std::span<StepProfile> steps) const;

 private:
  std::span<const Node* const> nodes_;
  /// In the order of their first mention. Constants are left out.
  Operands inputs_, outputs_;
  /// Where each operand comes from, and which outputs matter.
  Ints wiring_;
};

}  // namespace onnxfold
