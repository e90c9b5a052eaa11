#pragma once

#include "runtime/backend/runner.h"
#include "runtime/plan/partition.h"
#include "runtime/plan/placement.h"
#include "runtime/plan/weight_store.h"

namespace onnxfold {

/// What all plans of one model share.
struct PlanContext {
  Backend& cpu;
  /// Where nodes should run; may be `cpu` itself.
  Backend& preferred;
  WeightStore& weights;
  FoldCache& folds;
  NodeEvaluator& evaluator;
  /// May be null.
  Observer* observer;
  /// Told of each node that `preferred` refuses, and why. It may throw.
  std::function<void(const Node&, const std::string&)> fallBack;
};

/// A partition with its kernels chosen, its weights packed and its memory laid out.
class Plan {
 public:
  /// Its first run must be on this scope. The context must outlive it.
  Plan(Partition partition, const Scope& scope, const PlanContext& context);
  Plan(const Plan&) = delete;

  /// Whether the scope has the shapes that the plan was made for.
  bool fits(const Scope& scope) const;
  size_t length() const { return partition_.length; }
  /// Its packed weights stay in the store while these live.
  const std::vector<std::shared_ptr<void>>& weights() const { return weights_; }
  uint64_t arenaBytes() const { return arenaBytes_; }

  /// Adds its results to the scope. With `profile`, it times each kernel.
  void run(Scope& scope, std::vector<StepProfile>* profile);

 private:
  /// A value of the model that kernels read in its store, or that the plan extends there.
  struct Borrowed {
    const Value* value = nullptr;
    /// By how many positions it grows, and into which of the partition's outputs.
    int64_t axis = 0, count = 0;
    const Value* extended = nullptr;
    size_t buffer = 0;
    std::shared_ptr<GrowingTensor> store;
  };

  struct BoundTask {
    const Task* task = nullptr;
    std::vector<Binding> inputs, outputs;
    Binding scratch;
  };

  void lower(const Scope& scope);
  void lowerAppend(const Node& concat, const Value& past, const Scope& scope, Placement& placement);
  /// Gives the place of `value`, which stands for all that the store holds.
  Place borrow(Borrowed borrowed, const Value& value, const Scope& scope);
  void findStore(Borrowed& borrowed, const Scope& scope);
  void prepare();
  void prepare(const BoundTask& bound) const;
  /// To the stores that the scope has now.
  void rebind(const Scope& scope);
  /// Shows the tensor to the observer if that asked for it. Gives it back only if later nodes need it.
  Tensor deliver(const Partition::Result& result, Tensor tensor) const;

  Partition partition_;
  const PlanContext& context_;
  /// Kernels point at these.
  std::vector<Tensor> inputs_, outputs_;
  std::unique_ptr<Memory> hostArena_, deviceArena_;
  std::vector<std::shared_ptr<void>> weights_;
  Schedule schedule_;
  std::vector<Borrowed> borrowed_;
  /// Those with an operand in a store. Each run after the first binds them anew.
  std::vector<BoundTask> borrowers_;
  bool canRebind_ = true, hasRun_ = false;
  uint64_t arenaBytes_ = 0;
};

/// Small integer results are bookkeeping about shapes, which belongs on the host.
bool isShapeArithmetic(ElementType type, int64_t elements);

}  // namespace onnxfold
