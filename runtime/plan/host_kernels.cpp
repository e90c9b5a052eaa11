#include "runtime/plan/host_kernels.h"

#include "core/base/error.h"

namespace onnxfold {
namespace {

/// A kernel that only keeps its bindings, and does all else when it runs.
class BoundKernel final : public Kernel {
 public:
  using Body = std::function<void(std::span<const Binding> inputs, std::span<const Binding> outputs)>;

  explicit BoundKernel(Body body) : body_(std::move(body)) {}

  void prepare(const KernelBindings& bindings) override {
    inputs_.assign(bindings.inputs.begin(), bindings.inputs.end());
    outputs_.assign(bindings.outputs.begin(), bindings.outputs.end());
  }
  void run() override { body_(inputs_, outputs_); }

 private:
  Body body_;
  std::vector<Binding> inputs_, outputs_;
};

size_t bytesOf(const Binding& binding) { return storageBytes(binding.layout.type, binding.layout.size()); }

Tensor copyOut(const Binding& binding) {
  AlignedBuffer buffer = allocateElements(binding.layout.type, binding.layout.shape);
  binding.memory->read(binding.offset, buffer.bytes());
  return Tensor::owning(binding.layout.type, binding.layout.shape, std::move(buffer));
}

void runReference(const Node& node, NodeEvaluator& evaluator, std::span<const Binding> inputs,
                  std::span<const Binding> outputs) {
  std::vector<Datum> data;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || input->constant() != nullptr) {
      data.push_back(input != nullptr ? Datum(*input->constant()) : Datum());
      continue;
    }
    const Binding& place = inputs.front();
    data.emplace_back(
        Tensor::borrowing(place.layout.type, place.layout.shape, {place.host<std::byte>(), bytesOf(place)}, nullptr));
    inputs = inputs.subspan(1);
  }
  const std::vector<Datum> results = evaluator.evaluate(node, data);
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (!node.output(i).shape()) continue;
    const Binding& place = outputs.front();
    const Tensor& result = results[i].tensor;
    if (result.type() != place.layout.type || result.shape() != place.layout.shape) {
      unsupported("internal error: the kernel gives ", describe(result), ", but the shape rule says ",
                  describe(node.output(i).facts()));
    }
    place.memory->write(place.offset, result.bytes());
    outputs = outputs.subspan(1);
  }
}

}  // namespace

std::unique_ptr<Kernel> makeInputKernel(const Tensor& source) {
  return std::make_unique<BoundKernel>([&source](std::span<const Binding>, std::span<const Binding> outputs) {
    outputs[0].memory->write(outputs[0].offset, source.bytes());
  });
}

std::unique_ptr<Kernel> makeOutputKernel(std::function<void(Tensor)> take) {
  return std::make_unique<BoundKernel>(
      [take = std::move(take)](std::span<const Binding> inputs, std::span<const Binding>) {
        take(copyOut(inputs[0]));
      });
}

std::unique_ptr<Kernel> makeInterceptingKernel(Observer& observer, const Value& value) {
  return std::make_unique<BoundKernel>([&](std::span<const Binding> inputs, std::span<const Binding> outputs) {
    const Tensor made = copyOut(inputs[0]);
    Datum datum = made;
    observer.observe(value, datum);
    const bool fits = datum.isTensor() && datum.tensor.type() == made.type() && datum.tensor.shape() == made.shape();
    outputs[0].memory->write(outputs[0].offset, (fits ? datum.tensor : made).bytes());
  });
}

std::unique_ptr<Kernel> makeTransferKernel(size_t bytes) {
  return std::make_unique<BoundKernel>([bytes](std::span<const Binding> inputs, std::span<const Binding> outputs) {
    if (inputs[0].memory->host() != nullptr) {
      outputs[0].memory->write(outputs[0].offset, {inputs[0].host<std::byte>(), bytes});
    } else {
      inputs[0].memory->read(inputs[0].offset, {outputs[0].host<std::byte>(), bytes});
    }
  });
}

std::unique_ptr<Kernel> makeReferenceKernel(const Node& node, NodeEvaluator& evaluator) {
  return std::make_unique<BoundKernel>(
      [&node, &evaluator](std::span<const Binding> inputs, std::span<const Binding> outputs) {
        runReference(node, evaluator, inputs, outputs);
      });
}

}  // namespace onnxfold
