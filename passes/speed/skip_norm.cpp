#include "passes/fuse/patterns.h"
#include "passes/speed/speed.h"

namespace onnxfold::speed {
namespace {

/// ONNX Runtime fuses an Add and the LayerNormalization after it into a kernel that takes three times as long as the
/// two. It leaves a Sum alone.
Outcome hideResidual(const fuse::Normalization& norm, Patch& patch) {
  const Node* add = norm.input->producerIf(Op::Add);
  if (add == nullptr || !norm.centered || add->graph() != norm.last->graph() || norm.axes != Ints{2} ||
      norm.input->rank() != 3 || norm.input->type() != ElementType::Float || add->input(0).rank() != 3 ||
      add->input(1).rank() != 3 || readsDequantized(*add) || !opsetHas(patch, Op::Sum, Feature::NumpyBroadcast))
    return noMatch();
  return patch.replace(*add, patch.add(Op::Sum, add->inputs()));
}

}  // namespace

Pass avoidSkipNormPass() {
  return {.name = "avoid-skip-norm",
          .description =
              "Writes the residual before a LayerNormalization as Sum, so that ONNX Runtime does not fuse the two.",
          .phase = Phase::Speed,
          .byDefault = false,
          .rules = {fuse::normRule("residual-as-sum", hideResidual, true)}};
}

}  // namespace onnxfold::speed
