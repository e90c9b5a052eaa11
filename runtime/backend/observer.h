#pragma once

#include "core/ir/graph.h"

namespace onnxfold {

/// Is shown the results of nodes as they are made, in subgraphs and functions too, and may change them.
/// Whatever it throws ends the run.
class Observer {
 public:
  /// A value of any interest is never fused away, and has its own element type even on a backend that would widen it.
  struct Interest {
    bool reads = false;
    /// What the planner computes ahead, from weights and shapes alone, cannot be replaced. It is shown only if read.
    bool replaces = false;
  };

  virtual ~Observer() = default;

  /// Plans are built on the answer, so it must not change. For a sequence, `type` is Undefined.
  virtual Interest interestIn(const Value& value, ElementType type) const = 0;
  /// With `replaces`, later nodes read what it leaves in `datum`, unless that breaks a type or shape that was planned.
  virtual void observe(const Value& value, Datum& datum) = 0;
  /// Called before each run of a subgraph. Gives the one to run: `body`, or for an If its other branch.
  virtual const Graph* enter(const Graph& body) { return &body; }
};

}  // namespace onnxfold
