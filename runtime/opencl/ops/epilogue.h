#pragma once

#include "runtime/opencl/ops/step_builder.h"
#include "runtime/plan/elementwise_group.h"

namespace onnxfold::opencl {

/// The generated end of a kernel: straight-line code that takes `sum`, four neighbouring results, through loads and
/// arithmetic to a store. Its slots have the kernel's axes, whose indices it sees as i0, i1, …. Strings are OpenCL C
/// expressions of four lanes; nothing from a model but numbers ever enters them.
class Epilogue {
 public:
  explicit Epilogue(std::string sumType = "float") : sumType_(std::move(sumType)) {}

  std::string load(const Slot& slot);
  /// A scalar argument, so that steps that differ only in it share their program.
  std::string number(float value);
  std::string let(const std::string& expression, std::string_view type = "float");
  /// Ends the epilogue.
  void store(const Slot& slot, const std::string& expression);

  /// The loaded tensors, then the stored one.
  std::vector<Binding> bind(const Binder& binder) const;
  /// The launch needs the file "activations".
  void addTo(Launch& launch, const std::vector<Binding>& tensors) const;
  void addTo(Launch& launch, const Binder& binder) const { addTo(launch, bind(binder)); }

 private:
  std::string sumType_, code_;
  std::vector<Slot> slots_;
  std::vector<float> numbers_;
  int variables_ = 0;
};

/// Whether a group's instruction with this operator can be generated.
bool hasInstruction(Op op);

/// Builds an epilogue for a result of `shape` from values and nodes of the graph.
class EpilogueBuilder {
 public:
  /// The result is written in the order of `groups`, which are the kernel's axes, unless `rearrange` changes them.
  EpilogueBuilder(StepBuilder& step, Shape shape, AxisGroups groups, Epilogue epilogue = Epilogue(),
                  std::function<Slot(const Slot&)> rearrange = {});

  Epilogue& epilogue() { return epilogue_; }
  /// Whether a tensor of this shape, broadcast to the result, can be read along the kernel's axes.
  bool takes(const Shape& shape) const;
  /// Loads a value; the second form sees it under a shape that differs only in 1s.
  std::string load(const Value& value) { return load(value, shapeOf(value)); }
  std::string load(const Value& value, const Shape& shape);

  /// Each of these ends the epilogue. The first stores `expression` as `result`.
  Epilogue store(const Value& result, const std::string& expression);
  /// Also absorbs the elementwise nodes that follow `result`, after its kernel's own activation.
  Epilogue storeWithFollowers(const Value& result, const std::string& expression, const ActivationParams& own = {});
  /// `first` stands for source 0, unless it is empty.
  Epilogue storeGroup(const ElementwiseGroup& group, const std::string& first);

 private:
  /// The result's order of axes, for a tensor of lower rank.
  Ints orderFor(size_t rank) const;
  Slot alongKernel(const Slot& slot) const;
  std::string loadSource(const ElementwiseGroup::Source& source);
  GroupLimits limits() const;
  /// Absorbs the group, and gives the variable of its result.
  std::string compute(const ElementwiseGroup& group, const std::string& first);

  StepBuilder& step_;
  Shape shape_;
  AxisGroups groups_;
  Epilogue epilogue_;
  std::function<Slot(const Slot&)> rearrange_;
};

}  // namespace onnxfold::opencl
