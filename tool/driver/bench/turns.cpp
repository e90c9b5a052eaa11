#include "tool/driver/bench/turns.h"

#include <algorithm>

namespace onnxfold {
namespace {

constexpr double kWarmupMs = 100;
/// A turn of a tiny model has several runs, since the first one after the other model finds cold caches.
constexpr double kTurnMs = 2;
constexpr int kMaxRunsPerTurn = 100;
constexpr size_t kMinRounds = 8, kRoundsBeforeSteady = 20;
constexpr double kMsBeforeSteady = 1000, kUsualMs = 10'000, kUndecidedMs = 60'000;
/// The ends of a steady figure's interval are within this factor; within the second, once it has decided a gate.
constexpr double kSteadyWidth = 1.02, kDecidedWidth = 1.08;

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

bool isSteady(const Turns& turns, const std::optional<double>& budget) {
  const auto isWithin = [](const std::optional<Interval>& interval, double width) {
    return interval && interval->high <= interval->low * width;
  };
  if (turns.turnsMs.size() == 1) return isWithin(medianInterval(turns.turnsMs[0]), kSteadyWidth);
  const Speedup speedup = compareTimes(turns.turnsMs[0], turns.turnsMs[1]);
  return isWithin(speedup.interval, budget && speedup.decides(*budget) ? kDecidedWidth : kSteadyWidth);
}

/// A gate on a busy machine gets more time, since giving up would let a slower model pass.
bool isOutOfTime(const Turns& turns, double spentMs, const BenchOptions& options) {
  if (options.maxSeconds) return spentMs >= *options.maxSeconds * 1000;
  if (spentMs < kUsualMs) return false;
  return spentMs >= kUndecidedMs || !options.maxSlowdown ||
         compareTimes(turns.turnsMs[0], turns.turnsMs[1]).decides(*options.maxSlowdown);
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
  const int runsPerTurn = static_cast<int>(std::clamp<double>(kTurnMs / runMs, 1, kMaxRunsPerTurn));
  double spentMs = 0;
  // Looking only now and then keeps the sorting cheap, and luck from ending the measurement early.
  size_t nextLook = kRoundsBeforeSteady;
  for (size_t rounds = 1;; ++rounds) {
    spentMs += playRound(models, rounds % 2 == 0, runsPerTurn, turns);
    const bool outOfTime = rounds >= kMinRounds && isOutOfTime(turns, spentMs, options);
    if (!outOfTime && rounds < nextLook) continue;
    nextLook = rounds + rounds / 4;
    turns.steady = isSteady(turns, options.maxSlowdown);
    const bool longEnough = spentMs >= kMsBeforeSteady || runsPerTurn == kMaxRunsPerTurn;
    if (outOfTime || (turns.steady && longEnough)) return turns;
  }
}

}  // namespace onnxfold
