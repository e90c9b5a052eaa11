#pragma once

#include "runtime/backend/runner.h"
#include "runtime/plan/partition.h"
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
  Plan(Partition partition, const PlanContext& context);
  Plan(const Plan&) = delete;

  /// Whether the scope has the shapes that the plan was made for.
  bool fits(const Scope& scope) const;
  size_t length() const { return partition_.signatures.size(); }
  /// Its packed weights stay in the store while these live.
  const std::vector<std::shared_ptr<void>>& weights() const { return weights_; }
  uint64_t arenaBytes() const { return arenaBytes_; }

  /// Adds its results to the scope. With `profile`, it times each kernel.
  void run(Scope& scope, std::vector<StepProfile>* profile);

 private:
  void lower(const PlanContext& context);
  void prepare(const PlanContext& context);
  /// Shows the tensor to the observer if that asked for it. Gives it back only if later nodes need it.
  Tensor deliver(const Partition::Result& result, Tensor tensor) const;

  Partition partition_;
  Observer* observer_;
  /// Kernels point at these.
  std::vector<Tensor> inputs_, outputs_;
  std::unique_ptr<Memory> hostArena_, deviceArena_;
  std::vector<std::shared_ptr<void>> weights_;
  Schedule schedule_;
  uint64_t arenaBytes_ = 0;
};

/// Small integer results are bookkeeping about shapes, which belongs on the host.
bool isShapeArithmetic(ElementType type, int64_t elements);

}  // namespace onnxfold
