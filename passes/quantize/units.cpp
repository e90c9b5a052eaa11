#include "passes/quantize/units.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "core/infer/infer.h"
#include "passes/engine/pins.h"
#include "passes/quantize/float16_choice.h"
#include "passes/quantize/region.h"

namespace onnxfold::quantize {
namespace {

constexpr int64_t kBlock = 32;

/// Nanoseconds in ONNX Runtime on one core with AVX2. With VNNI the savings are larger.
constexpr double kSavedPerProduct = 0.0105, kSavedPerWeight = 0.07, kSavedPerGelu = 0.5;
constexpr double kPerResult = 0.35, kPerConversion = 0.8, kPerNode = 2000;
/// A table costs no time, but its size counts for something.
constexpr double kSavedPerEntry = 0.002;

std::optional<Precision> lowestPrecision(const Layer& layer, const Target& target, int bits) {
  using enum Layer::Kind;
  if (layer.kind == Table && bits == 4) return layer.depth() % kBlock == 0 ? Precision::Weights4 : Precision::Weights8;
  if (layer.kind == Table) return target.wants(Quantizing::Dynamic) ? std::optional(Precision::Weights8) : std::nullopt;
  if (bits == 4)
    return layer.kind == Product && !layer.isImage() && layer.depth() >= kBlock ? std::optional(Precision::Weights4)
                                                                                : std::nullopt;
  // No sum of products may leave 32 bits, with the bias that it starts from.
  constexpr int64_t kDeepestSum = 32768;
  if (layer.depth() > kDeepestSum) return std::nullopt;
  if (layer.kind == Product && target.wants(Quantizing::Dynamic)) return Precision::Dynamic8;
  return layer.kind == Product && layer.isImage() ? std::nullopt : std::optional(Precision::Static8);
}

/// A Relu that takes the result's place has as many elements.
const TensorStatistics* resultOf(const Node& node, const Statistics& statistics) {
  const TensorStatistics* own = find(statistics, node.output().name());
  const Node* next = node.output().soleUser();
  return own != nullptr || next == nullptr || next->outputCount() == 0 ? own : find(statistics, next->output().name());
}

/// As a head has that gives boxes in pixels beside scores.
bool hasUnlikeChannels(const TensorStatistics& result) {
  constexpr double kUnlikeScales = 32;
  return std::ranges::any_of(result.channels(), [&](const TensorStatistics::Channel& channel) {
    return channel.magnitude() > 0 && channel.magnitude() * kUnlikeScales < result.magnitude();
  });
}

std::unordered_set<const Node*> nodesBeforeLayers(const std::vector<Node*>& nodes) {
  std::unordered_set<const Node*> found;
  for (const Node* node : std::views::reverse(nodes)) {
    if (!found.contains(node) && !hasTrait(*node, kDotProduct)) continue;
    for (const Value* input : node->allInputs()) found.insert(input->producer());
  }
  return found;
}

void estimateTimes(const Layer& layer, const TensorStatistics* data, const TensorStatistics* result, Unit& unit) {
  const auto weights = static_cast<double>(layer.weight.size());
  unit.saving = weights * (layer.kind == Layer::Kind::Table ? kSavedPerEntry : kSavedPerWeight);
  if (data == nullptr || unit.precision == Precision::Weights4) return;
  const double inputs = data->elementsPerRun();
  const double results = result != nullptr ? result->elementsPerRun() : inputs / layer.depth() * layer.rows();
  // A depthwise layer takes as long either way.
  unit.saving =
      std::max(unit.saving, layer.kind == Layer::Kind::Depthwise ? 0 : results * layer.depth() * kSavedPerProduct);
  const double conversion = inputs * kPerConversion + 2 * kPerNode;
  unit.overhead = results * kPerResult + kPerNode;
  if (layer.kind == Layer::Kind::Product) {
    unit.overhead += conversion / 2;
  } else {
    unit.conversion = conversion;
  }
}

Unit activationUnit(const Node& node, const TensorStatistics& data, const TensorStatistics& result) {
  // An error that depends on the data does more harm than noise of the same size.
  const double own = 2 * Gate::of(node)->fittedTo(data).errorOn(data),
               rounding = std::pow(result.bestGrid(false).scale, 2) / 12;
  return {.name = node.output().name(),
          .precision = Precision::Static8,
          .saving = data.elementsPerRun() * kSavedPerGelu,
          .after = node.input(0).name(),
          .roundingShare = rounding / (rounding + own)};
}

}  // namespace

Mix possibleMix(const Model& model, const RewriteOptions& options, int bits) {
  Mix mix;
  for (const Node* node : allNodes(*model.graph)) {
    const auto layer =
        hasOnlyValidNodes(*node->graph()) && !isNamedIn(options.keep, *node) ? Layer::of(*node) : std::nullopt;
    if (const auto precision = layer ? lowestPrecision(*layer, options.target, bits) : std::nullopt)
      mix[layer->name()] = *precision;
    const auto gate = layer && layer->kind != Layer::Kind::Product && node->output().soleUser() != nullptr
                          ? Gate::of(*node->output().soleUser())
                          : std::nullopt;
    if (gate && !gate->isExact && layer->isImage() && mix.contains(layer->name()) &&
        options.target.wants(Quantizing::IntegerActivations))
      mix[node->output().soleUser()->output().name()] = Precision::Static8;
  }
  return mix;
}

WeightFormat formatOf(const Layer& layer, Precision precision, const Target& target) {
  if (precision == Precision::Weights4) return {.bits = 4, .block = kBlock};
  if (precision == Precision::Weights8) return {.block = layer.kind == Layer::Kind::Table ? 0 : kBlock};
  return {.boundsPairs = target.wants(Quantizing::BoundedPairs) && layer.kind != Layer::Kind::Depthwise};
}

std::vector<Unit> integerUnits(const Model& model, const Mix& possible, const Statistics& statistics,
                               const Target& target) {
  const std::vector<Node*> nodes = allNodes(*model.graph);
  const std::unordered_set<const Node*> inner = nodesBeforeLayers(nodes);
  std::vector<Unit> units;
  for (const Node* node : nodes) {
    const auto chosen = node->outputCount() > 0 ? possible.find(node->output().name()) : possible.end();
    if (chosen == possible.end()) continue;
    if (Gate::of(*node)) {
      const TensorStatistics *data = find(statistics, node->input(0).name()), *result = find(statistics, chosen->first);
      if (data != nullptr && result != nullptr) units.push_back(activationUnit(*node, *data, *result));
      continue;
    }
    const Layer layer = *Layer::of(*node);
    const bool isStatic = chosen->second == Precision::Static8, convolves = isStatic && layer.isImage();
    const TensorStatistics* data = find(statistics, layer.data().name());
    const TensorStatistics* result = convolves ? resultOf(*node, statistics) : nullptr;
    if ((isStatic && data == nullptr) || (convolves && result == nullptr) || (data != nullptr && !data->isFinite()))
      continue;
    // Pixels have been rounded to bytes once, and networks amplify a second rounding's noise in smooth pictures.
    constexpr int64_t kPixelChannels = 4;
    if (convolves && target.wants(Quantizing::Timed) && units.empty() && inner.contains(node) &&
        layer.groupChannels() * layer.groups <= kPixelChannels)
      continue;
    if (convolves && target.wants(Quantizing::IntegerResults) && !inner.contains(node) && hasUnlikeChannels(*result))
      continue;
    estimateTimes(layer, data, result, units.emplace_back(Unit{layer.name(), chosen->second}));
  }
  return units;
}

std::vector<Unit> float16Units(const Model& model, const RewriteOptions& options, const Statistics& statistics) {
  // A quarter of the largest float16, and where the largest number of a tensor would keep only five bits.
  constexpr double kLargest = 0x1p14, kSmallest = 0x1p-19;
  const auto isOutOfRange = [&](const Value* value) {
    const TensorStatistics* seen = value != nullptr ? find(statistics, value->name()) : nullptr;
    return seen != nullptr &&
           (seen->magnitude() > kLargest || (seen->magnitude() > 0 && seen->magnitude() < kSmallest));
  };
  const std::set<uint64_t> possible = nodesForFloat16(model, options.keep);
  std::vector<Unit> units;
  for (const Node* node : allNodes(*model.graph)) {
    if (!possible.contains(node->id())) continue;
    Operands values = node->inputs();
    for (size_t i = 0; i < node->outputCount(); ++i) values.push_back(&node->output(i));
    if (std::ranges::none_of(values, isOutOfRange))
      units.push_back({node->output().name(), Precision::Half, hasTrait(*node, kDotProduct) ? 10.0 : 1.0});
  }
  return units;
}

void assignLosses(const Model& model, const Target& target, const std::map<std::string, double>& losses,
                  std::vector<Unit>& units) {
  std::map<std::string, Unit*> byName;
  for (Unit& unit : units) byName[unit.name] = &unit;
  // They round a tensor that would otherwise stay float.
  const auto roundersOf = [&](const Value& value) {
    std::vector<Unit*> rounders;
    for (const Use& use : value.uses()) {
      const auto reader =
          use.node != nullptr && use.node->outputCount() > 0 ? byName.find(use.node->output().name()) : byName.end();
      if (reader != byName.end() && reader->second->precision == Precision::Static8 &&
          (!target.wants(Quantizing::IntegerResults) || reader->second->conversion == 0) &&
          reader->second->after.empty())
        rounders.push_back(reader->second);
    }
    return rounders;
  };
  Unit* last = &units.front();
  for (const Node* node : allNodes(*model.graph)) {
    const auto own = node->outputCount() > 0 ? byName.find(node->output().name()) : byName.end();
    if (own != byName.end() && (own->second->conversion > 0 || last->conversion == 0)) last = own->second;
    for (size_t i = 0; i < node->outputCount(); ++i) {
      const auto loss = losses.find(node->output(i).name());
      if (loss == losses.end()) continue;
      const std::vector<Unit*> rounders = roundersOf(node->output(i));
      for (Unit* rounder : rounders) rounder->loss += loss->second / std::ssize(rounders);
      if (own == byName.end() && !rounders.empty()) continue;
      Unit& unit = own != byName.end() ? *own->second : *last;
      const double passedOn = loss->second * unit.roundingShare;
      unit.loss += loss->second - passedOn;
      last->loss += passedOn;
    }
  }
}

}  // namespace onnxfold::quantize
