#pragma once

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "runtime/plan/plan.h"
#include "runtime/session/node_run.h"

namespace onnxfold {

/// One graph's nodes in running order, with the lifetimes of its values and the plans made for it so far.
class GraphProgram {
 public:
  /// Only the nodes that the outputs depend on will run. While `decoding`, nodes whose shapes change get plans of their
  /// own, so that the others keep theirs, and layers that are alike share these.
  GraphProgram(const Graph& graph, bool decoding);

  const std::vector<const Node*>& nodes() const { return nodes_; }
  const Operands& results() const { return results_; }

  /// Runs the nodes from `start` on that one plan can take, a cached one if that fits the scope. Gives their number.
  size_t runFrom(size_t start, Scope& scope, const PlanContext& context, std::vector<StepProfile>* profile);
  /// Whether plans end before this node, though they could take it.
  bool isCutAt(size_t index) const { return cuts_.contains(index); }
  /// Frees the values that the nodes in [first, last) were the last to read.
  void releaseInputs(size_t first, size_t last, Scope& scope) const;
  uint64_t arenaBytes() const;

 private:
  /// Nodes whose shapes change in each step, and one plan for them and for all runs that repeat them.
  struct SharedPlan {
    size_t start;
    NodeRun nodes;
    bool isRepeated = false;
    std::unique_ptr<Plan> plan;
  };

  struct Segment {
    /// The most recently used first.
    std::vector<std::unique_ptr<Plan>> plans;
    /// While decoding: those of its last plan, which may be gone.
    std::vector<uint64_t> signatures;
    std::vector<std::shared_ptr<void>> weights;
    /// Set once its shapes have changed.
    std::optional<NodeRun> nodes;
    SharedPlan* shared = nullptr;
  };

  Plan& planFrom(size_t start, const Scope& scope, const PlanContext& context);
  Plan& planForStep(size_t start, const Scope& scope, const PlanContext& context);
  /// Nothing if it fails.
  std::optional<size_t> runShared(const Segment& segment, Scope& scope, const PlanContext& context,
                                  std::vector<StepProfile>* profile);
  void share(size_t start, size_t length);
  bool isNeededFrom(const Value& value, size_t index) const;
  Partition partitionOf(size_t start, size_t end, const Scope& scope, const PlanContext& context) const;
  Partition partitionFrom(size_t start, const Scope& scope, const PlanContext& context) const;
  /// Cuts between the nodes whose signatures differ and the others. Gives whether there is a new cut.
  bool cutAroundChanges(size_t start, const std::vector<uint64_t>& before, const std::vector<uint64_t>& now);

  bool decoding_;
  std::set<size_t> cuts_;
  std::vector<const Node*> nodes_;
  Operands results_;
  /// The index of a value's last reader; the number of nodes for a result.
  std::unordered_map<const Value*, size_t> lastUse_;
  std::vector<Operands> dying_;
  /// By first node.
  std::unordered_map<size_t, Segment> segments_;
  std::list<SharedPlan> shared_;
  /// A plan that lasts one step and is not shared. The next one takes its memory while that is still in the cache.
  std::unique_ptr<Plan> fleeting_;
};

}  // namespace onnxfold
