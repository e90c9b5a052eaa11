#include "runtime/reference/reference.h"

#include "runtime/reference/call.h"

namespace onnxfold {
namespace {

const reference::KernelTable& kernels() {
  using namespace reference;
  static const KernelTable table = [] {
    KernelTable result;
    for (const auto add :
         {addAttentionKernels, addBinaryKernels,    addCastKernels,    addControlKernels,      addConvolutionKernels,
          addEinsumKernels,    addIndexingKernels,  addMatrixKernels,  addMovementKernels,     addNormalizationKernels,
          addPackedKernels,    addPoolKernels,      addQLinearKernels, addQuantizationKernels, addRandomKernels,
          addRecurrentKernels, addReductionKernels, addResizeKernels,  addSamplingKernels,     addSequenceKernels,
          addShapeKernels,     addSignalKernels,    addSortingKernels, addTextKernels,         addUnaryKernels,
          addFeatureKernels,   addPredictorKernels, addTreeKernels}) {
      add(result);
    }
    return result;
  }();
  return table;
}

}  // namespace

bool hasReferenceKernel(Op op) { return kernels().find(op) != nullptr; }

std::vector<Datum> evaluateNode(const Node& node, std::span<const Datum> inputs, RunContext* context) {
  try {
    const auto kernel = kernels().find(node.op());
    if (kernel == nullptr) unsupported("the operator ", quote(node.type()), " is not supported");
    reference::Call call(node, inputs, context);
    kernel(call);
    std::vector<Datum> outputs = call.takeOutputs();
    for (size_t i = 1; i < outputs.size() && !node.hasSubgraphs(); ++i)
      require(!outputs[i].isNone() || !node.usesOutput(i), "the operator gives no output ", i, " here");
    return outputs;
  } catch (Error& error) {
    error.atNode(node.describe());
    throw;
  }
}

}  // namespace onnxfold
