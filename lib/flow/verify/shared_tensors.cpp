#include "flow/verify/shared_tensors.h"

#include <algorithm>
#include <unordered_map>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "flow/verify/measure.h"

namespace onnxfold {
namespace {

constexpr size_t kMostTaps = 20'000;
/// Stands for a size that depends on data, where only the order of magnitude matters.
constexpr double kUsualSize = 128;
/// The same for the last axis of [batch, channels, time]: speech has tens of thousands of steps.
constexpr double kUsualDuration = 16384;

bool isAnyOf(const Node& node, std::initializer_list<Op> ops) {
  return std::find(ops.begin(), ops.end(), node.op()) != ops.end();
}

bool quantizes(const Node& node) {
  const bool integerResult =
      node.outputCount() > 0 && isInteger(node.output().type()) && bitWidth(node.output().type()) <= 16;
  return (integerResult && node.type().starts_with('Q')) ||
         isAnyOf(node, {Op::DynamicQuantizeLinear, Op::DynamicQuantizeMatMul, Op::DynamicQuantizeLSTM});
}

bool picks(const Node& node) {
  return isAnyOf(node, {Op::ArgMax, Op::ArgMin, Op::Hardmax, Op::TopK, Op::NonMaxSuppression, Op::Sign, Op::Greater,
                        Op::GreaterOrEqual, Op::Less, Op::LessOrEqual});
}

bool jumps(const Node& node) {
  if (!node.hasInput(0) || !isFloating(node.input(0).type())) return false;
  const bool narrows = node.is(Op::Cast) && bitWidth(node.output().type()) < bitWidth(node.input(0).type());
  // The sine of a large phase has no correct digit left.
  return picks(node) || narrows || (node.is(Op::Cast) && !isFloating(node.output().type())) ||
         isAnyOf(node, {Op::Round, Op::Floor, Op::Ceil, Op::Mod, Op::Equal, Op::Sin, Op::Cos, Op::Tan, Op::Atan});
}

double estimatedBytes(const Value& value) {
  double bytes = value.rank() == 3 && !value.shape()->back().isConstant() ? 4 * kUsualDuration / kUsualSize : 4;
  for (const Dim& dim : value.shape().value_or(Dims{Dim::fresh(), Dim::fresh()})) {
    bytes *= dim.isConstant() ? static_cast<double>(dim.value()) : kUsualSize;
  }
  return bytes;
}

/// A copy whose facts hold for this feed alone.
Model sizedFor(const Model& model, const Feed& feed) {
  Model sized = model.clone();
  for (Value* input : sized.graph->inputs()) {
    const auto given = feed.find(input->name());
    if (given != feed.end() && given->second.isTensor()) input->facts().shape = toDims(given->second.tensor.shape());
  }
  try {
    inferFacts(sized, nullptr);
  } catch (const Error&) {
    return model.clone();  // Running the feed will say what is wrong with it.
  }
  return sized;
}

std::vector<Value*> innerValues(const Graph& graph) {
  std::vector<Value*> values;
  ValueSet computed;
  for (Node* node : graph.nodes()) {
    bool isWeight = !node->hasSubgraphs() && !hasTrait(*node, kRandom);
    for (const Value* input : node->inputs())
      isWeight = isWeight && (input == nullptr || !(input->isGraphInput() || computed.contains(input)));
    for (size_t i = 0; i < node->outputCount() && !isWeight; ++i) {
      computed.insert(&node->output(i));
      if (node->usesOutput(i) && !node->output(i).isGraphOutput()) values.push_back(&node->output(i));
    }
  }
  return values;
}

}  // namespace

TapChoice chooseSharedTensors(const Model& first, const Model& second, const Feed& feed, double mostBytes) {
  std::unordered_map<std::string_view, const Value*> byName;
  for (const Value* value : innerValues(*first.graph)) byName.emplace(value->name(), value);
  const Model sized = sizedFor(second, feed);
  const std::vector<Value*> values = innerValues(*second.graph), sizedValues = innerValues(*sized.graph);
  std::vector<std::pair<SharedTensor, double>> all;
  double total = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto twin = byName.find(values[i]->name());
    if (twin == byName.end()) continue;
    total += all.emplace_back(SharedTensor{twin->second, values[i]}, estimatedBytes(*sizedValues[i])).second;
  }
  TapChoice choice;
  const double share =
      std::min({1.0, mostBytes / total, static_cast<double>(kMostTaps) / static_cast<double>(all.size())});
  // A final Softmax could hide an error, so what goes into it is always taken.
  const ValueSet masked = findMaskedValues(*second.graph, {});
  size_t maskedLeft = 4;
  double credit = 1;
  for (auto entry = all.rbegin(); entry != all.rend(); ++entry, credit += share) {
    const auto [tensor, bytes] = *entry;
    const bool needed = maskedLeft > 0 && masked.contains(tensor.second);
    maskedLeft -= needed ? 1 : 0;
    if (!needed && share < 1 && (credit < 1 || bytes > mostBytes / 4)) continue;
    credit -= 1;
    choice.tensors.push_back(tensor);
  }
  std::reverse(choice.tensors.begin(), choice.tensors.end());
  choice.isComplete = choice.tensors.size() == all.size();
  return choice;
}

ValueSet findMaskedValues(const Graph& graph, const ValueSet& matching) {
  ValueSet final(graph.outputs().begin(), graph.outputs().end()), masked;
  const std::vector<Node*> nodes = graph.nodes();
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    const bool masks = picks(node) || isAnyOf(node, {Op::Softmax, Op::LogSoftmax, Op::QLinearSoftmax, Op::Sigmoid});
    const bool mixes = isAnyOf(node, {Op::Conv, Op::ConvTranspose, Op::MatMul, Op::Gemm, Op::Einsum}) ||
                       node.type().starts_with("Fused") || node.type().find("MatMul") != std::string_view::npos;
    for (size_t i = 0; i < node.outputCount(); ++i) {
      const Value* output = &node.output(i);
      const bool hides = (masks && final.contains(output)) || (masked.contains(output) && !matching.contains(output));
      for (const Value* input : node.inputs()) {
        if (hides) masked.insert(input);
        if (final.contains(output) && !mixes && !masks) final.insert(input);
      }
    }
  }
  return masked;
}

Roughness roughnessBefore(const Value& value, const ValueSet& border) {
  Roughness roughness;
  std::unordered_set<const Node*> seen;
  for (std::vector<const Node*> pending = {value.producer()}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    roughness.quantizes = roughness.quantizes || quantizes(*node);
    roughness.jumps = roughness.jumps || quantizes(*node) || jumps(*node);
    for (const Value* input : node->inputs()) {
      if (input != nullptr && !border.contains(input)) pending.push_back(input->producer());
    }
  }
  return roughness;
}

std::unordered_map<const Value*, double> workingPrecisions(const Graph& graph) {
  std::unordered_map<const Value*, double> precisions;
  for (const Node* node : graph.nodes()) {
    double coarsest = 0;
    for (const Operands& values : {node->inputs(), node->captures()}) {
      for (const Value* value : values) coarsest = std::max(coarsest, precisions[value]);
    }
    for (const Graph* subgraph : node->subgraphs()) {
      for (const auto& [value, precision] : workingPrecisions(*subgraph)) coarsest = std::max(coarsest, precision);
    }
    for (size_t i = 0; i < node->outputCount() && !node->is(Op::Constant); ++i) {
      precisions[&node->output(i)] = std::max(coarsest, defaultPrecision(node->output(i).type()));
    }
  }
  return precisions;
}

std::string injectedName(const std::string& name) { return "injected " + name; }

Model cutAt(const Model& model, const Strings& names) {
  Model copy = model.clone();
  const std::unordered_set<std::string_view> wanted(names.begin(), names.end());
  for (Value* value : innerValues(*copy.graph)) {
    if (wanted.contains(value->name()))
      Graph::replaceUses(*value, copy.graph->addInput(injectedName(value->name()), {}));
  }
  return copy;
}

}  // namespace onnxfold
