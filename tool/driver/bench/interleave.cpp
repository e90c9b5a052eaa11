#include "tool/driver/bench/interleave.h"

#include <algorithm>

namespace onnxfold {
namespace {

constexpr double kWarmupMs = 100;
/// A block of a tiny model has several runs, since the first one after the other model finds cold caches.
constexpr double kBlockMs = 2;
constexpr int kMaxRunsPerBlock = 100;
constexpr size_t kMinRounds = 8, kRoundsBeforeSteady = 20;
constexpr double kMsBeforeSteady = 1000, kUsualMs = 10'000, kUndecidedMs = 60'000;
/// The ends of a steady figure's interval are within this factor; within the second, once it has decided a gate.
constexpr double kSteadyWidth = 1.02, kDecidedWidth = 1.08;

/// Gives the time of the slowest model's last run.
double warmUp(const std::vector<std::function<double()>>& models, const std::optional<int>& rounds) {
  double total = 0, slowest = kBlockMs;
  for (int round = 0; rounds ? round < *rounds : round < 1000 && total < kWarmupMs; ++round) {
    slowest = 0;
    for (const auto& run : models) slowest = std::max(slowest, run());
    total += slowest;
  }
  return slowest;
}

bool isSteady(const InterleavedTimes& timings, const std::optional<double>& budget) {
  const auto isWithin = [](const std::optional<Interval>& interval, double width) {
    return interval && interval->high <= interval->low * width;
  };
  if (timings.blocksMs.size() == 1) return isWithin(medianInterval(timings.blocksMs[0]), kSteadyWidth);
  const Speedup speedup = compareTimes(timings.blocksMs[0], timings.blocksMs[1]);
  return isWithin(speedup.interval, budget && speedup.decides(*budget) ? kDecidedWidth : kSteadyWidth);
}

/// A gate on a busy machine gets more time, since giving up would let a slower model pass.
bool isOutOfTime(const InterleavedTimes& timings, double spentMs, const BenchOptions& options) {
  if (options.maxSeconds) return spentMs >= *options.maxSeconds * 1000;
  if (spentMs < kUsualMs) return false;
  return spentMs >= kUndecidedMs || !options.maxSlowdown ||
         compareTimes(timings.blocksMs[0], timings.blocksMs[1]).decides(*options.maxSlowdown);
}

/// Gives the time that the round took.
double timeRound(const std::vector<std::function<double()>>& models, bool reversed, int runsPerBlock,
                 InterleavedTimes& timings) {
  double total = 0;
  for (size_t place = 0; place < models.size(); ++place) {
    const size_t model = reversed ? models.size() - 1 - place : place;
    std::vector<double> times(runsPerBlock);
    for (double& time : times) total += time = models[model]();
    timings.runsMs[model].insert(timings.runsMs[model].end(), times.begin(), times.end());
    timings.blocksMs[model].push_back(quantile(times, 0.5));
  }
  return total;
}

}  // namespace

InterleavedTimes timeInterleaved(const std::vector<std::function<double()>>& models, const BenchOptions& options) {
  InterleavedTimes timings;
  timings.runsMs.resize(models.size());
  timings.blocksMs.resize(models.size());
  const double runMs = warmUp(models, options.warmup);
  if (options.runs) {
    for (int round = 0; round < *options.runs; ++round) {
      if (options.progress) options.progress("timing", round, *options.runs);
      timeRound(models, round % 2 == 1, 1, timings);
    }
    return timings;
  }
  if (options.progress) options.progress("timing", 0, 0);
  const int runsPerBlock = static_cast<int>(std::clamp<double>(kBlockMs / runMs, 1, kMaxRunsPerBlock));
  double spentMs = 0;
  // Looking only now and then keeps the sorting cheap, and luck from ending the measurement early.
  size_t nextLook = kRoundsBeforeSteady;
  for (size_t rounds = 1;; ++rounds) {
    spentMs += timeRound(models, rounds % 2 == 0, runsPerBlock, timings);
    const bool outOfTime = rounds >= kMinRounds && isOutOfTime(timings, spentMs, options);
    if (!outOfTime && rounds < nextLook) continue;
    nextLook = rounds + rounds / 4;
    timings.steady = isSteady(timings, options.maxSlowdown);
    const bool longEnough = spentMs >= kMsBeforeSteady || runsPerBlock == kMaxRunsPerBlock;
    if (outOfTime || (timings.steady && longEnough)) return timings;
  }
}

}  // namespace onnxfold
