#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

/// Rounded down, so that one below the budget never looks like it.
std::string cosine(double value) { return fixed(std::floor(value * 1e5) / 1e5, 5); }
std::string decibels(double value) {
  return std::isfinite(value) ? fixed(value, 1) + " dB" : value > 0 ? "exact" : "not finite";
}

std::string otherFigures(const OutputAccuracy& output) {
  std::vector<std::string> figures;
  if (output.agreement)
    figures.push_back(cat(output.klDivergence ? "token" : "top-1", " agreement ", percent(*output.agreement)));
  if (output.klDivergence) figures.push_back("KL divergence " + significant(*output.klDivergence, 3));
  if (output.matchedBoxes) figures.push_back(percent(*output.matchedBoxes) + " of the boxes matched");
  if (!output.sqnr) figures.emplace_back("the share of equal elements");
  if (output.isCache) figures.emplace_back("the worst of the KV cache, which counts through the logits");
  return join(figures, ", ");
}

void addLayers(Document& document, std::vector<LayerAccuracy> layers) {
  constexpr size_t kBriefRows = 5;
  Section& section = document.add("Where accuracy is lost", "llrrr",
                                  {"node", "operator", "share of the loss", "own SQNR", "SQNR so far"});
  section.briefRows = kBriefRows;
  double total = 0;
  for (const LayerAccuracy& layer : layers) {
    section.layers.push_back({layer.node, layer.loss, layer.sqnr});
    total += layer.loss;
  }
  std::ranges::stable_sort(layers, std::greater(), &LayerAccuracy::loss);
  for (const LayerAccuracy& layer : layers) {
    Text share = percent(total > 0 ? layer.loss / total : 0);
    share.bar = total > 0 ? layer.loss / layers[0].loss : 0;
    section.table.rows.push_back({layer.node, layer.op, share, decibels(layer.ownSqnr), decibels(layer.sqnr)});
  }
}

}  // namespace

void addAccuracy(Document& document, const Accuracy& accuracy) {
  std::vector<Row>& rows = document.add("Accuracy", "lrrl", {"output", "cosine", "SQNR", ""}).table.rows;
  const auto worstCache = std::ranges::min_element(
      accuracy.outputs, {}, [](const OutputAccuracy& each) { return each.isCache ? each.cosine : 2; });
  for (const OutputAccuracy& output : accuracy.outputs) {
    if (output.isCache && &output != &*worstCache) continue;
    const Tone tone = !accuracy.minCosine || output.isCache  ? Tone::Plain
                      : output.cosine >= *accuracy.minCosine ? Tone::Good
                                                             : Tone::Bad;
    rows.push_back(
        {output.name, {cosine(output.cosine), tone}, output.sqnr ? decibels(*output.sqnr) : "", otherFigures(output)});
  }
  addLayers(document, accuracy.layers);
}

Text accuracyVerdict(const Accuracy& accuracy) {
  return {cat("Within the budget of ", *accuracy.minCosine, ": the lowest cosine is ", cosine(accuracy.cosine()),
              " on ", counted(accuracy.samples, accuracy.isOnGeneratedSamples ? "generated sample" : "sample"),
              accuracy.isOnGeneratedSamples ? "; real ones, with --input, may give another." : "."),
          accuracy.isOnGeneratedSamples ? Tone::Warning : Tone::Good};
}

void addQuantization(Document& document, const QuantizeResult& result) {
  std::map<std::string, std::pair<size_t, double>> byPrecision;
  double weights = 0;
  for (const LayerPrecision& layer : result.layers) {
    ++byPrecision[layer.precision].first;
    byPrecision[layer.precision].second += layer.weights;
    weights += layer.weights;
  }
  Section& summary = document.add("Precisions", "lrr", {"", "nodes", "weights"});
  for (const auto& [precision, sums] : byPrecision)
    summary.table.rows.push_back({precision, cat(sums.first), weights > 0 ? percent(sums.second / weights) : ""});

  Section& layers = document.add("Precision of each node", "lll", {"node", "operator", "precision"});
  layers.isDetail = true;
  for (const LayerPrecision& layer : result.layers)
    layers.table.rows.push_back({layer.node, layer.op, layer.precision});

  Section& mixes = document.add("Mixes that were tried", "rrrl", {"nodes lowered", "cosine", "latency", ""});
  mixes.isDetail = true;
  for (const TriedMix& mix : result.mixes) {
    mixes.table.rows.push_back({cat(mix.loweredLayers),
                                cosine(mix.cosine),
                                mix.latency ? fixed(*mix.latency, 2) : "",
                                {mix.isChosen ? "chosen" : "", Tone::Good}});
  }
}

Text speedFinding(const QuantizeResult& result) {
  const auto chosen = std::ranges::find(result.mixes, true, &TriedMix::isChosen);
  if (chosen == result.mixes.end() || !chosen->latency)
    return {"Not timed: measure it where it is to run.", Tone::Faint};
  return {cat("On ", result.timedOn, " with ", counted(result.threads, "thread"), " it takes ",
              fixed(*chosen->latency, 2), " of the original's ", duration(result.originalMs), "."),
          Tone::Good};
}

}  // namespace onnxfold::report
