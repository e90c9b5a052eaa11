#include "runtime/opencl/ops/step_builder.h"

#include <algorithm>

#include "core/base/checked.h"

namespace onnxfold::opencl {
namespace {

constexpr int64_t kScratchAlignment = 256;

class LaunchingKernel final : public Kernel {
 public:
  LaunchingKernel(std::shared_ptr<Queue> queue, Describe describe)
      : queue_(std::move(queue)), describe_(std::move(describe)) {}

  void prepare(const KernelBindings& bindings) override {
    launches_.emplace(*queue_, [&](int groupLimit) { return describe_({*queue_, bindings, groupLimit}); });
  }
  void run() override { launches_->enqueue(); }

 private:
  std::shared_ptr<Queue> queue_;
  Describe describe_;
  std::optional<PreparedLaunches> launches_;
};

}  // namespace

std::unique_ptr<Kernel> makeKernel(std::shared_ptr<Queue> queue, Describe describe) {
  return std::make_unique<LaunchingKernel>(std::move(queue), std::move(describe));
}

Layout StepBuilder::layoutOf(const Value& value) const {
  return value.constant() != nullptr ? Layout::dense(value.type(), shapeOf(value)) : lowering_->layoutOf(value);
}

Slot StepBuilder::addInput(const Value& value, const Layout& layout) {
  inputs_.push_back({&value, layout});
  return {layout, [index = inputs_.size() - 1](const Binder& binder) { return binder.bindings.inputs[index]; }};
}

Slot StepBuilder::read(const Value& value) {
  return value.constant() != nullptr ? constantSlot(*value.constant()) : addInput(value, layoutOf(value));
}

Slot StepBuilder::readOrdered(const Value& value, const Ints& order) {
  if (value.constant() != nullptr) return constantSlot(*value.constant(), order);
  return addInput(value, Layout::ordered(layoutOf(value).type, shapeOf(value), order));
}

Slot StepBuilder::readFolded(const Value& value, const AxisGroups& groups) {
  const bool fits = value.constant() == nullptr && fold(layoutOf(value), groups);
  return (fits ? read(value) : readOrdered(value, flattened(groups))).folded(groups);
}

Slot StepBuilder::readContiguous(const Value& value, const AxisGroups& groups) {
  const std::optional<Layout> present = fold(layoutOf(value), groups);
  if (present && present->strides.back() <= 1) return readFolded(value, groups);
  return readOrdered(value, flattened(groups)).folded(groups);
}

Slot StepBuilder::write(const Value& value, const Ints& order, bool acceptsPitch) {
  const Layout layout = Layout::ordered(value.type(), shapeOf(value), order);
  outputs_.push_back({&value, layout, acceptsPitch});
  return {layout, [index = outputs_.size() - 1](const Binder& binder) { return binder.bindings.outputs[index]; }};
}

Slot StepBuilder::scratch(const Layout& layout) {
  const size_t offset = scratchBytes_;
  scratchBytes_ += roundUp(storageBytes(layout.type, layout.size()), kScratchAlignment);
  return {layout, [offset, layout](const Binder& binder) {
            return Binding{binder.bindings.scratch.memory, binder.bindings.scratch.offset + offset, layout};
          }};
}

void StepBuilder::absorb(const std::vector<const Node*>& nodes) {
  for (const Node* node : nodes) {
    if (std::find(nodes_.begin(), nodes_.end(), node) == nodes_.end()) nodes_.push_back(node);
  }
}

Step StepBuilder::finish(std::string method, Describe describe) const {
  return {nodes_,        inputs_,           outputs_,
          scratchBytes_, std::move(method), makeKernel(context_->queue, std::move(describe))};
}

}  // namespace onnxfold::opencl
