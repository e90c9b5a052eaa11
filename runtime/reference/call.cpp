#include "runtime/reference/call.h"

namespace onnxfold::reference {

Call::Call(const Node& node, std::span<const Datum> inputs, RunContext* context)
    : node_(node), inputs_(inputs), context_(context), outputs_(node.outputCount()) {
  require(inputs.size() == node.inputCount(), "it has ", node.inputCount(), " inputs, but got ", inputs.size());
}

const Datum& Call::datum(size_t index) const {
  static const Datum none;
  return index < inputs_.size() ? inputs_[index] : none;
}

const Datum& Call::sequence(size_t index) const {
  require(datum(index).isSequence(), "input ", index, " must be a sequence");
  return datum(index);
}

const Tensor& Call::input(size_t index) const {
  require(has(index), "input ", index, " is missing");
  require(inputs_[index].isTensor() && inputs_[index].tensor, "input ", index, " must be a tensor");
  return inputs_[index].tensor;
}

const Tensor& Call::inputOfRank(size_t index, int64_t rank) const {
  const Tensor& tensor = input(index);
  require(tensor.rank() == rank, "input ", index, " must have rank ", rank, ", but its shape is ", tensor.shape());
  return tensor;
}

const Tensor& Call::inputOfShape(size_t index, const Shape& shape) const {
  const Tensor& tensor = input(index);
  require(tensor.shape() == shape, "input ", index, " must have shape ", shape, ", not ", tensor.shape());
  return tensor;
}

Tensor Call::inputOr(size_t index, double fallback, ElementType type) const {
  return has(index) ? input(index) : Tensor::scalar(type, fallback);
}

Tensor Call::scalar(size_t index) const {
  const Tensor& tensor = input(index);
  require(tensor.size() == 1, "input ", index, " must have one element, but its shape is ", tensor.shape());
  return tensor.reshaped({});
}

std::vector<Tensor> Call::tensors(size_t first) const {
  std::vector<Tensor> result;
  for (size_t i = first; i < inputs_.size(); ++i) result.push_back(input(i));
  return result;
}

RunContext& Call::context() const {
  if (context_ == nullptr) unsupported("it can only run as part of a model");
  return *context_;
}

void Call::setOutput(size_t index, Datum value) {
  if (wants(index)) outputs_[index] = std::move(value);
}

void Call::giveAll(std::vector<Datum> values) {
  require(values.size() == outputs_.size(), "it has ", outputs_.size(), " outputs, but computes ", values.size());
  outputs_ = std::move(values);
}

std::vector<Datum> Call::takeOutputs() { return std::move(outputs_); }

OpView Call::view() {
  if (facts_.empty()) {
    facts_.reserve(inputs_.size());
    for (const Datum& input : inputs_) facts_.push_back(Facts::of(input));
  }
  return {node_, facts_};
}

void KernelTable::add(std::initializer_list<Op> ops, Kernel kernel) {
  for (const Op op : ops) kernels_[static_cast<size_t>(op)] = kernel;
}

}  // namespace onnxfold::reference
