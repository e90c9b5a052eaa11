#include "flow/bench/turns.h"

#include <algorithm>

namespace onnxfold {
namespace {

constexpr double kWarmupMs = 100;
/// A turn of a tiny model has several runs, since the first one after the other model finds cold caches.
constexpr double kTurnMs = 2;
constexpr int kMostRunsPerTurn = 100;
constexpr size_t kFewestRounds = 8, kRoundsBeforeSteady = 20;
constexpr double kMsBeforeSteady = 1000;
/// The ends of a steady figure's interval are within this factor.
constexpr double kSteadyWidth = 1.02;

/// Gives the time of the slowest model's last run.
double warmUp(const std::vector<std::function<double()>>& models, const std::optional<int>& rounds) {
  double total = 0, slowest = kTurnMs;
  for (int round = 0; rounds ? round < *rounds : round < 1000 && total < kWarmupMs; ++round) {
    slowest = 0;
    for (const auto& run : models) slowest = std::max(slowest, run());
    total += slowest;
  }
  return slowest;
}

bool isSteady(const Turns& turns) {
  const auto& times = turns.turnsMs;
  const std::optional<Interval> interval =
      times.size() == 1 ? medianInterval(times[0]) : compareTimes(times[0], times[1]).interval;
  return interval && interval->high <= interval->low * kSteadyWidth;
}

/// Gives the time that the round took.
double playRound(const std::vector<std::function<double()>>& models, bool reversed, int runsPerTurn, Turns& turns) {
  double total = 0;
  for (size_t place = 0; place < models.size(); ++place) {
    const size_t model = reversed ? models.size() - 1 - place : place;
    std::vector<double> times(runsPerTurn);
    for (double& time : times) total += time = models[model]();
    turns.runsMs[model].insert(turns.runsMs[model].end(), times.begin(), times.end());
    turns.turnsMs[model].push_back(quantile(times, 0.5));
  }
  return total;
}

}  // namespace

Turns takeTurns(const std::vector<std::function<double()>>& models, const BenchOptions& options) {
  Turns turns;
  turns.runsMs.resize(models.size());
  turns.turnsMs.resize(models.size());
  const double runMs = warmUp(models, options.warmup);
  if (options.runs) {
    for (int round = 0; round < *options.runs; ++round) {
      if (options.progress) options.progress("timing", round, *options.runs);
      playRound(models, round % 2 == 1, 1, turns);
    }
    return turns;
  }
  if (options.progress) options.progress("timing", 0, 0);
  const int runsPerTurn = static_cast<int>(std::clamp<double>(kTurnMs / runMs, 1, kMostRunsPerTurn));
  double spentMs = 0;
  // Looking only now and then keeps the sorting cheap, and luck from ending the measurement early.
  size_t nextLook = kRoundsBeforeSteady;
  for (size_t rounds = 1;; ++rounds) {
    spentMs += playRound(models, rounds % 2 == 0, runsPerTurn, turns);
    const bool outOfTime = rounds >= kFewestRounds && spentMs >= options.maxSeconds * 1000;
    if (!outOfTime && rounds < nextLook) continue;
    nextLook = rounds + rounds / 4;
    turns.steady = isSteady(turns);
    const bool longEnough = spentMs >= kMsBeforeSteady || runsPerTurn == kMostRunsPerTurn;
    if (outOfTime || (turns.steady && longEnough)) return turns;
  }
}

}  // namespace onnxfold
