#include "core/ops/op_info.h"

#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/nn_params.h"
#include "core/ops/shared_rules.h"

namespace onnxfold {
namespace {

OpTable makeTable() {
  OpTable table;
  for (const auto addFamily :
       {addElementwiseOps, addReshapingOps, addMovingOps, addIndexingOps, addReducingOps, addWindowOps, addMatrixOps,
        addLayerOps, addContainerOps, addMicrosoftOps, addMlOps, addRareOps}) {
    addFamily(table);
  }
  return table;
}

/// Below opset 7, operands line up by attributes or by channel, not by NumPy's rule.
bool broadcastsInTheOldWay(const Node& node) {
  return node.opset() < 7 && (node.is(Op::PRelu) || node.attributes().getFlag("broadcast", false));
}

std::string_view nameOf(Feature feature) {
  switch (feature) {
    case Feature::AllTypes: return "this element type";
    case Feature::AllowZero: return "allowzero";
    case Feature::Antialias: return "antialias";
    case Feature::AxisRange: return "start and end";
    case Feature::CeilMode:
    case Feature::CeilModeDropsPadding: return "ceil_mode";
    case Feature::ComputedParams: return "these parameters";
    case Feature::CoordinateModes: return "a coordinate_transformation_mode";
    case Feature::CountIncludePad: return "count_include_pad";
    case Feature::CrdMode: return "mode CRD";
    case Feature::Dilations: return "dilations";
    case Feature::NumpyBroadcast: return "broadcasting";
    case Feature::OptionalBias: return "no bias";
    case Feature::Optionals: return "an optional";
    case Feature::PerChannel: return "parameters per channel";
    case Feature::PlainOutputs: return "these outputs";
    case Feature::SelectLast: return "select_last_index";
    case Feature::Sequences: return "a sequence";
    case Feature::SingleAxis: return "one inner axis";
    case Feature::WrapMode: return "mode wrap";
  }
  return "";
}

}  // namespace

const OpInfo& opInfo(Op op) {
  static const OpTable table = makeTable();
  return table[op];
}

std::vector<Op> opsWith(Trait trait) {
  std::vector<Op> ops;
  for (size_t i = 0; i < static_cast<size_t>(Op::Count); ++i) {
    if ((opInfo(static_cast<Op>(i)).traits & trait) != 0) ops.push_back(static_cast<Op>(i));
  }
  return ops;
}

int firstOpset(Op op, Feature feature) {
  const std::vector<OpInfo::Revision>& history = opInfo(op).history;
  const auto found = std::ranges::find(history, feature, &OpInfo::Revision::feature);
  return found != history.end() ? found->opset : firstOpset(op);
}

void requireFeature(int opset, Op op, Feature feature) {
  const int first = firstOpset(op, feature);
  if (opset < first) unsupported(opType(op), " with ", nameOf(feature), " needs --opset ", first);
}

bool hasTrait(const Node& node, Trait trait) {
  if ((opInfo(node.op()).traits & trait) == 0) return false;
  if (node.is(Op::Identity)) return node.input(0).facts().isTensor();
  if (node.is(Op::Dropout) && trait == kRandom) {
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
