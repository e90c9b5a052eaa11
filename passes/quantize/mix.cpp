#include "passes/quantize/mix.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace onnxfold::quantize {
namespace {

/// Of 8-bit weights beside 4-bit ones.
constexpr double kShareOfSaving = 0.8, kShareOfLoss = 1.0 / 200;

struct Prices {
  /// Below 0 where the unit is worth having.
  double of(const Unit& unit) const { return caution * unit.overhead - unit.saving + perLoss * unit.loss; }

  double caution, perLoss;
  bool sharesResults;
};

void chooseAlone(const Unit& unit, const Prices& prices, Mix& mix) {
  const double own = prices.of(unit);
  const double wider = unit.precision == Precision::Weights4
                           ? prices.of({.saving = unit.saving * kShareOfSaving, .loss = unit.loss * kShareOfLoss})
                           : 0;
  if (std::min(own, wider) < 0) mix[unit.name] = own <= wider ? unit.precision : Precision::Weights8;
}

/// A shortest path, on which each layer is float or integer.
void chooseInChain(const std::vector<const Unit*>& chain, const Prices& prices, Mix& mix) {
  std::array<double, 2> costs = {0, INFINITY};
  std::vector<std::array<bool, 2>> followsInteger(chain.size());
  for (size_t i = 0; i < chain.size(); ++i) {
    const double conversion = prices.caution * chain[i]->conversion;
    const double inputLoss = prices.sharesResults && i > 0 ? prices.perLoss * chain[i - 1]->loss : 0;
    const double enter = costs[0] + conversion + inputLoss, leave = costs[1] + conversion;
    followsInteger[i] = {leave < costs[0], costs[1] <= enter};
    costs = {std::min(costs[0], leave), std::min(costs[1], enter) + prices.of(*chain[i])};
  }
  bool isInteger = costs[1] < costs[0];
  for (size_t i = chain.size(); i-- > 0;) {
    if (isInteger) mix[chain[i]->name] = chain[i]->precision;
    isInteger = followsInteger[i][isInteger ? 1 : 0];
  }
}

Mix cheapestMix(const std::vector<Unit>& units, const Prices& prices) {
  Mix mix;
  std::vector<const Unit*> chain;
  for (const Unit& unit : units) unit.conversion > 0 ? chain.push_back(&unit) : chooseAlone(unit, prices, mix);
  chooseInChain(chain, prices, mix);
  for (const Unit& unit : units) {
    if (!unit.after.empty() && !mix.contains(unit.after)) mix.erase(unit.name);
  }
  return mix;
}

}  // namespace

Precision precisionOf(const Node& node, const Mix& mix) {
  const auto chosen = node.outputCount() > 0 ? mix.find(node.output().name()) : mix.end();
  return chosen != mix.end() ? chosen->second : Precision::Float;
}

Mix fullMix(const std::vector<Unit>& units) {
  Mix mix;
  for (const Unit& unit : units) mix[unit.name] = unit.precision;
  return mix;
}

std::vector<Mix> tradeOffs(const std::vector<Unit>& units, double caution, bool sharesResults) {
  constexpr int kOctaves = 24, kStepsPerOctave = 8;
  double saving = 0, loss = 0;
  for (const Unit& unit : units) {
    saving += unit.saving;
    loss += unit.loss;
  }
  std::vector<Mix> mixes = {cheapestMix(units, {caution, 0, sharesResults})};
  for (int step = -kOctaves * kStepsPerOctave; loss > 0 && step <= kOctaves * kStepsPerOctave; ++step) {
    const double perLoss = saving / loss * std::exp2(static_cast<double>(step) / kStepsPerOctave);
    Mix mix = cheapestMix(units, {caution, perLoss, sharesResults});
    if (mix != mixes.back()) mixes.push_back(std::move(mix));
  }
  std::erase_if(mixes, [](const Mix& mix) { return mix.empty(); });
  return mixes;
}

}  // namespace onnxfold::quantize
