#include "core/ops/op_info.h"

#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/nn_params.h"
#include "core/ops/shared_rules.h"

namespace onnxfold {
namespace {

OpTable makeTable() {
  OpTable table;
  for (const auto addFamily : {addElementwiseOps, addReshapingOps, addMovingOps, addIndexingOps, addReducingOps,
                               addWindowOps, addMatrixOps, addLayerOps, addContainerOps, addMicrosoftOps, addRareOps}) {
    addFamily(table);
  }
  return table;
}

/// Below opset 7, operands line up by attributes or by channel, not by NumPy's rule.
bool broadcastsInTheOldWay(const Node& node) {
  return node.opset() < 7 && (node.is(Op::PRelu) || node.attributes().getFlag("broadcast", false));
}

}  // namespace

const OpInfo& opInfo(Op op) {
  static const OpTable table = makeTable();
  return table[op];
}

bool hasTrait(const Node& node, Trait trait) {
  if ((opInfo(node.op()).traits & trait) == 0) return false;
  if (node.is(Op::Identity)) return node.input(0).facts().isTensor();
  if (node.is(Op::Dropout)) {
    const auto params = tryRead<DropoutParams>(node);
    return !params || !params->isIdle();
  }
  return (trait != kElementwise && trait != kCommutative) || !broadcastsInTheOldWay(node);
}

double countOf(const Facts& facts) {
  if (!facts.shape) return 0;
  double count = 1;
  for (const Dim& dim : *facts.shape) count *= static_cast<double>(dim.constant().value_or(0));
  return count;
}

double noFlops(const OpView& /*view*/, std::span<const Facts> /*outputs*/) { return 0; }

double flopsPerInput(const OpView& view, std::span<const Facts> /*outputs*/) { return countOf(view.input(0)); }

double countFlops(const Node& node) {
  std::vector<Facts> outputs(node.outputCount());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = node.output(i).facts();
  const Operands inputs = node.inputs();
  const auto isDynamic = [](const Value* input) { return input && !input->facts().staticShape(); };
  if (outputs.empty() || !outputs[0].staticShape() || std::any_of(inputs.begin(), inputs.end(), isDynamic)) return 0;
  const OpInfo& info = opInfo(node.op());
  return info.flops ? info.flops(node, outputs) : countOf(outputs[0]);
}

}  // namespace onnxfold
