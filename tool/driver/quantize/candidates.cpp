#include "tool/driver/quantize/candidates.h"

#include <algorithm>
#include <array>

#include "core/infer/infer.h"
#include "core/ops/derived_names.h"
#include "passes/quantize/float16_choice.h"
#include "passes/quantize/units.h"
#include "tool/driver/quantize/calibration.h"

namespace onnxfold::quantize {
namespace {

using Wanted = QuantizeOptions::Precision;

/// The moments of a block take its depth squared. 8 bits gain little from large ones.
constexpr int64_t kBlockDepthOf8Bits = 288, kBlockDepthOf4Bits = 2048;
constexpr size_t kEqualizingSamples = 32;

/// Ranges and weights are kept by the names of tensors, which sibling subgraphs may share.
void renameNamesakes(Model& model) {
  std::vector<Value*> values;
  for (const Graph* graph : allGraphs(*model.graph)) {
    values.insert(values.end(), graph->inputs().begin(), graph->inputs().end());
    for (Node* node : graph->nodes()) {
      for (size_t i = 0; i < node->outputCount(); ++i) values.push_back(&node->output(i));
    }
  }
  std::ranges::stable_partition(values, [&](const Value* value) { return value->graph() == model.graph.get(); });
  std::set<std::string> all, seen;
  for (const Value* value : values) all.insert(value->name());
  for (Value* value : values) {
    if (value->name().empty() || seen.insert(value->name()).second) continue;
    // For --keep.
    if (Node* node = value->producer()) node->name = node->label();
    std::string name = value->name();
    while (!all.insert(name).second) name += '_';
    value->setName(name);
  }
}

}  // namespace

Candidates::Candidates(Model optimized, const Samples& samples, const QuantizeJob& job)
    : base_(std::move(optimized)), job_(job) {
  renameNamesakes(base_);
  const Wanted wanted = job.options.precision;
  // Generated numbers show an overflow, but nothing of how a trained layer is used.
  const bool learns = job.verifying.inputs.hasSamples();
  if (wanted == Wanted::Int8 && learns) equalize(samples);
  Calibration calibration(base_, job.verifying);
  if (wanted == Wanted::Float16) {
    calibration.watchAll();
    calibration.run(samples);
    units = float16Units(base_, job.rewriting, calibration.statistics);
    return;
  }
  const Mix possible = possibleMix(base_, job.rewriting, wanted == Wanted::Int4 ? 4 : 8);
  if (learns) {
    calibration.watchRanges(possible, job.rewriting);
    calibration.watchMoments(possible, wanted == Wanted::Int4 ? kBlockDepthOf4Bits : kBlockDepthOf8Bits);
    calibration.run(samples);
  }
  plan_.statistics = std::move(calibration.statistics);
  units = integerUnits(base_, possible, plan_.statistics, job.rewriting.target);
  round(fullMix(units), calibration.moments);
}

RewriteOptions Candidates::running(const std::vector<Pass>& passes) const {
  RewriteOptions options = job_.rewriting;
  options.only.clear();
  options.enable.clear();
  options.skip.clear();
  for (const Pass& pass : passes) {
    options.extraPasses.push_back(&pass);
    options.only.emplace_back(pass.name);
  }
  return options;
}

void Candidates::equalize(const Samples& samples) {
  Samples some;
  const size_t count = std::min(samples.size(), kEqualizingSamples);
  for (size_t i = 0; i < count; ++i) some.push_back(samples[i * samples.size() / count]);
  Calibration calibration(base_, job_.verifying);
  calibration.watchRanges(possibleMix(base_, job_.rewriting, 8), job_.rewriting);
  calibration.run(some);
  equalizing_ = job_.rewrite(base_, running({equalizePass(calibration.statistics)}));
}

void Candidates::round(const Mix& mix, const std::map<std::string, Moments>& moments) {
  std::vector<std::pair<Layer, IntegerWeights*>> open;
  for (const Node* node : allNodes(*base_.graph)) {
    const Precision precision = precisionOf(*node, mix);
    const auto layer = precision != Precision::Float ? Layer::of(*node) : std::nullopt;
    if (layer && !plan_.weights.contains({layer->name(), precision}))
      open.emplace_back(*layer, &plan_.weights[{layer->name(), precision}]);
  }
  if (job_.verifying.progress && !open.empty()) job_.verifying.progress("rounding weights", 0, 0);
  forEachInParallel(open.size(), job_.verifying.runtime, [&](size_t i) {
    const auto& [layer, weights] = open[i];
    const auto own = moments.find(layer.name());
    *weights = roundWeights(layer, formatOf(layer, mix.at(layer.name()), job_.rewriting.target),
                            own != moments.end() ? &own->second : nullptr, find(plan_.statistics, layer.data().name()));
  });
}

Model Candidates::write(const Mix& mix, Journal* journal) {
  const bool isHalf = job_.options.precision == Wanted::Float16;
  if (!isHalf) round(mix, {});
  plan_.mix = mix;
  const std::vector<Pass> passes =
      isHalf ? std::vector<Pass>() : std::vector{staticInt8Pass(plan_), integerWeightsPass(plan_)};
  RewriteOptions options = running(passes);
  options.explain = true;
  if (isHalf) {
    options.only = {"float16"};
    const std::set<uint64_t> possible = nodesForFloat16(base_, options.keep);
    for (const Node* node : allNodes(*base_.graph)) {
      if (possible.contains(node->id()) && !mix.contains(node->output().name()))
        options.keep.insert(node->output().name());
    }
  }
  Model model = base_.clone();
  Journal own = job_.rewrite(model, options);
  // A target that lacks the operators refuses every layer.
  if (own.rewriteCount == 0 && !own.nearMisses.empty())
    unsupported(own.nearMisses[0].op, ' ', quote(own.nearMisses[0].node),
                " cannot be quantized: ", own.nearMisses[0].reason);
  if (!job_.rewriting.explain) own = {own.passes, own.rewriteCount};
  if (journal != nullptr) (*journal = equalizing_).append(own);
  return model;
}

std::vector<LayerPrecision> Candidates::describe(const Mix& mix) const {
  constexpr std::array kNames = {"float", "float16", "static int8", "dynamic int8", "8-bit weights", "4-bit weights"};
  const Mix possible = fullMix(units);
  std::vector<LayerPrecision> layers;
  for (const Node* node : allNodes(*base_.graph)) {
    const std::optional<Layer> layer = hasOnlyValidNodes(*node->graph()) ? Layer::of(*node) : std::nullopt;
    if (node->outputCount() == 0 || (!layer && !possible.contains(node->output().name()))) continue;
    // A node without a name goes by that of its result, as the user knows it.
    std::string label = node->label();
    if (label.ends_with(kEqualizedSuffix)) label.resize(label.size() - kEqualizedSuffix.size());
    layers.push_back({label, std::string(node->type()), kNames.at(static_cast<size_t>(precisionOf(*node, mix))),
                      layer ? layer->weight.size() : 0});
  }
  return layers;
}

}  // namespace onnxfold::quantize
