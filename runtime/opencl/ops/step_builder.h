#pragma once

#include "runtime/opencl/device/tuner.h"
#include "runtime/opencl/ops/slot.h"

namespace onnxfold::opencl {

/// What all steps of one backend share.
struct Context {
  const Device& device() const { return queue->device(); }

  std::shared_ptr<Queue> queue;
  Tuner tuner;
  bool shortLived = false;
};

/// It runs when the kernel is prepared, so it must own what it captures.
using Describe = std::function<std::vector<Launch>(const Binder&)>;

std::unique_ptr<Kernel> makeKernel(std::shared_ptr<Queue> queue, Describe describe);

/// Gathers a step's nodes and operands. Candidates each go on from a copy.
class StepBuilder {
 public:
  StepBuilder(Context& context, const Node& node, const Lowering& lowering)
      : context_(&context), lowering_(&lowering), nodes_{&node} {}

  Context& context() const { return *context_; }
  const Lowering& lowering() const { return *lowering_; }
  /// Where a value lies now; a constant is row-major.
  Layout layoutOf(const Value& value) const;

  /// As it lies.
  Slot read(const Value& value);
  /// Dense in this order of its axes.
  Slot readOrdered(const Value& value, const Ints& order);
  /// With one axis per group: as it lies if that can be folded, else from a copy.
  Slot readFolded(const Value& value, const AxisGroups& groups);
  /// The same, and the last group has stride 1.
  Slot readContiguous(const Value& value, const AxisGroups& groups);
  /// Dense in this order. With `acceptsPitch`, the innermost axis must not be folded with another.
  Slot write(const Value& value, const Ints& order, bool acceptsPitch = false);
  Slot scratch(const Layout& layout);
  void absorb(const std::vector<const Node*>& nodes);

  Step finish(std::string method, Describe describe) const;

 private:
  Slot addInput(const Value& value, const Layout& layout);

  Context* context_;
  const Lowering* lowering_;
  std::vector<const Node*> nodes_;
  std::vector<Operand> inputs_, outputs_;
  size_t scratchBytes_ = 0;
};

}  // namespace onnxfold::opencl
