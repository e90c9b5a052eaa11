#include "tool/driver/quantize/search.h"

#include <algorithm>

#include "passes/quantize/units.h"
#include "tool/driver/quantize/timing.h"
#include "tool/driver/verify/accuracy.h"
#include "tool/driver/verify/accuracy_meter.h"
#include "tool/driver/verify/layer_errors.h"

namespace onnxfold::quantize {
namespace {

/// Factors on the estimated costs: none, for a machine with VNNI or an accelerator, as measured, and for small gains.
constexpr double kFree = 0, kBold = 0.3, kUsual = 1, kWary = 3;
/// Two loads of one model differ by less than this.
constexpr double kLeastSpeedup = 1.015;
/// The search rests on the layers' errors, so it spends more on them than a report does.
constexpr double kSearchEffort = 4;

}  // namespace

size_t Search::evaluate(const Mix& mix) {
  const auto known = std::ranges::find(tried_, mix, &std::pair<Mix, Accuracy>::first);
  if (known != tried_.end()) return known - tried_.begin();
  if (job_.verifying.progress) job_.verifying.progress("trying mixes of precisions", tried_.size(), 0);
  const Model model = candidates_.write(mix);
  const std::unique_ptr<Runner> runner = deploy({model, ""}, heldOut_.runtime);
  AccuracyMeter meter(*candidates_.base().graph, false);
  for (size_t i = 0; i < heldOut_.samples.size(); ++i)
    meter.add(heldOut_.expected[i], runner->run(heldOut_.samples[i]().feed));
  const double cosine = tried_.emplace_back(mix, meter.result()).second.cosine();
  summary_.mixes.push_back({mix.size(), cosine});
  if (!passes(nearest_) && cosine > tried_[nearest_].second.cosine()) nearest_ = tried_.size() - 1;
  return tried_.size() - 1;
}

std::vector<LayerAccuracy> Search::layersOf(const Mix& mix) {
  if (layers_ && mix == fullMix(candidates_.units)) return *layers_;
  return measureLayers(candidates_.base(), candidates_.write(mix), heldOut_.samples, job_.verifying);
}

void Search::measureLosses() {
  if (layers_) return;
  layers_ = measureLayers(candidates_.base(), candidates_.write(fullMix(candidates_.units)), heldOut_.samples,
                          job_.verifying, kSearchEffort);
  std::map<std::string, double> losses;
  for (const LayerAccuracy& layer : *layers_) losses[layer.tensor] = layer.loss;
  assignLosses(candidates_.base(), job_.rewriting.target, losses, candidates_.units);
}

/// Where the fastest mix passes, no layer's error needs measuring.
std::optional<size_t> Search::firstWithinBudget(double caution, bool takesChains) {
  const auto propose = [&] {
    std::vector<Unit> units = candidates_.units;
    if (!takesChains) std::erase_if(units, [](const Unit& unit) { return unit.conversion > 0; });
    return tradeOffs(units, caution, job_.rewriting.target.wants(Quantizing::IntegerResults));
  };
  std::vector<Mix> mixes = propose();
  if (mixes.empty()) return std::nullopt;
  if (const size_t trial = evaluate(mixes.front()); passes(trial)) return trial;
  measureLosses();
  mixes = propose();
  const auto first =
      std::partition_point(mixes.begin() + 1, mixes.end(), [&](const Mix& mix) { return !passes(evaluate(mix)); });
  return first != mixes.end() ? std::optional(evaluate(*first)) : std::nullopt;
}

std::optional<size_t> Search::fastestByStopwatch() {
  std::vector<size_t> trials;
  for (const auto& [caution, takesChains] : {std::pair(kBold, true), {kUsual, true}, {kWary, true}, {kUsual, false}}) {
    // A mix with a small part of the savings of one that passes is not worth a search.
    const auto saving = [&](bool chains) {
      double sum = 0;
      for (const Unit& unit : candidates_.units) sum += chains || unit.conversion == 0 ? unit.saving : 0;
      return sum;
    };
    if (!trials.empty() && saving(takesChains) < saving(true) / 50) continue;
    const std::optional<size_t> trial = firstWithinBudget(caution, takesChains);
    if (trial && std::ranges::count(trials, *trial) == 0) trials.push_back(*trial);
  }
  // The estimates expect no gain, but only the stopwatch can say so.
  if (const auto any = trials.empty() ? firstWithinBudget(kFree, true) : std::nullopt) trials.push_back(*any);
  if (trials.empty()) return std::nullopt;

  if (job_.verifying.progress) job_.verifying.progress("timing", 0, 0);
  Timer timer(job_.original, heldOut_.samples.front()().feed, job_.verifying.runtime);
  std::ranges::stable_sort(trials, std::greater(), [&](size_t trial) { return tried_[trial].second.cosine(); });
  std::optional<size_t> best;
  double toBeat = kLeastSpeedup;
  nearest_ = trials.front();
  for (const size_t trial : trials) {
    const Speedup speedup = timer.compare(candidates_.write(tried_[trial].first), summary_);
    summary_.mixes[trial].latency = 1 / speedup.ratio;
    if (summary_.mixes[trial].latency < summary_.mixes[nearest_].latency) nearest_ = trial;
    const bool isProved =
        speedup.verdict == Speedup::Verdict::Faster || speedup.verdict == Speedup::Verdict::TooFewRuns;
    if (!isProved || speedup.ratio < toBeat) continue;
    best = trial;
    toBeat = speedup.ratio * kLeastSpeedup;
  }
  return best;
}

std::optional<Mix> Search::run(bool isTimed) {
  std::optional<size_t> best;
  if (isTimed) {
    best = fastestByStopwatch();
  } else {
    const bool isForCpu = job_.rewriting.target.wants(Quantizing::Timed);
    if (isForCpu) best = firstWithinBudget(kUsual, true);
    if (tried_.empty() && passes(evaluate(fullMix(candidates_.units)))) best = 0;
    if (!best) best = firstWithinBudget(kBold, true);
    if (!best) best = firstWithinBudget(kFree, true);
  }
  if (!best) return std::nullopt;
  summary_.mixes[nearest_ = *best].isChosen = true;
  return tried_[*best].first;
}

}  // namespace onnxfold::quantize
