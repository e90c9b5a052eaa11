#pragma once

#include <array>
#include <initializer_list>

#include "core/ops/op_view.h"
#include "runtime/reference/reference.h"

namespace onnxfold::reference {

/// One run of one node: what a kernel reads, and where it leaves its results.
class Call {
 public:
  Call(const Node& node, std::span<const Datum> inputs, RunContext* context);

  const Node& node() const { return node_; }
  Op op() const { return node_.op(); }
  bool is(Op op) const { return node_.is(op); }
  size_t inputCount() const { return inputs_.size(); }
  size_t outputCount() const { return outputs_.size(); }

  bool has(size_t index) const { return index < inputs_.size() && !inputs_[index].isNone(); }
  std::span<const Datum> data() const { return inputs_; }
  /// None if it is missing.
  const Datum& datum(size_t index) const;
  /// Throws BadInput if it is no sequence.
  const Datum& sequence(size_t index) const;
  /// These throw BadInput if the input is missing, is no tensor, or has another rank or shape.
  const Tensor& input(size_t index) const;
  const Tensor& inputOfRank(size_t index, int64_t rank) const;
  const Tensor& inputOfShape(size_t index, const Shape& shape) const;
  /// The input, or a scalar in its place.
  Tensor inputOr(size_t index, double fallback, ElementType type = ElementType::Double) const;
  /// An input that has exactly one element, as a tensor of rank 0.
  Tensor scalar(size_t index) const;
  double real(size_t index) const { return scalar(index).doubleAt(0); }
  int64_t integer(size_t index) const { return scalar(index).intAt(0); }
  /// The inputs from `first` on, which must all be tensors.
  std::vector<Tensor> tensors(size_t first = 0) const;

  template <class Params>
  Params params() {
    return read<Params>(view());
  }
  /// Throws Unsupported if there is none.
  RunContext& context() const;

  bool wants(size_t output) const { return output < outputs_.size(); }
  /// Does nothing for an output that the node lacks.
  void setOutput(size_t index, Datum value);
  void give(Datum value) { setOutput(0, std::move(value)); }
  /// Throws BadInput unless there is one value for each output.
  void giveAll(std::vector<Datum> values);
  std::vector<Datum> takeOutputs();

 private:
  OpView view();

  const Node& node_;
  std::span<const Datum> inputs_;
  RunContext* context_;
  std::vector<Facts> facts_;
  std::vector<Datum> outputs_;
};

class KernelTable {
 public:
  using Kernel = void (*)(Call& call);

  void add(std::initializer_list<Op> ops, Kernel kernel);
  Kernel find(Op op) const { return kernels_[static_cast<size_t>(op)]; }

 private:
  std::array<Kernel, static_cast<size_t>(Op::Count)> kernels_{};
};

void addAttentionKernels(KernelTable& table);
void addBinaryKernels(KernelTable& table);
void addCastKernels(KernelTable& table);
void addControlKernels(KernelTable& table);
void addConvolutionKernels(KernelTable& table);
void addEinsumKernels(KernelTable& table);
void addFeatureKernels(KernelTable& table);
void addIndexingKernels(KernelTable& table);
void addMatrixKernels(KernelTable& table);
void addMovementKernels(KernelTable& table);
void addNormalizationKernels(KernelTable& table);
void addPackedKernels(KernelTable& table);
void addPoolKernels(KernelTable& table);
void addPredictorKernels(KernelTable& table);
void addQLinearKernels(KernelTable& table);
void addQuantizationKernels(KernelTable& table);
void addRandomKernels(KernelTable& table);
void addRecurrentKernels(KernelTable& table);
void addReductionKernels(KernelTable& table);
void addResizeKernels(KernelTable& table);
void addSamplingKernels(KernelTable& table);
void addSequenceKernels(KernelTable& table);
void addShapeKernels(KernelTable& table);
void addSignalKernels(KernelTable& table);
void addSortingKernels(KernelTable& table);
void addTextKernels(KernelTable& table);
void addTreeKernels(KernelTable& table);
void addUnaryKernels(KernelTable& table);

}  // namespace onnxfold::reference
