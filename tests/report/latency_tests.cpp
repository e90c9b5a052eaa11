#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numeric>

#include "core/base/random.h"
#include "tool/driver/bench/interleave.h"

namespace onnxfold {
namespace {

/// A simulated machine whose speed drifts, with jitter and an occasional long stall.
class NoisyClock {
 public:
  explicit NoisyClock(uint64_t seed) : random_(seed) {}

  double time(double ms) {
    if (random_.chance(0.05)) load_ = random_.uniform(1, 2);
    return ms * load_ * std::exp(0.08 * random_.normal()) * (random_.chance(0.1) ? random_.uniform(1, 5) : 1);
  }

 private:
  Random random_;
  double load_ = 1;
};

Speedup simulate(uint64_t seed, double firstMs, double secondMs) {
  NoisyClock clock(seed);
  const InterleavedTimes timings =
      timeInterleaved({[&] { return clock.time(firstMs); }, [&] { return clock.time(secondMs); }}, {});
  return compareTimes(timings.blocksMs[0], timings.blocksMs[1]);
}

}  // namespace

TEST_CASE("the median's interval has the binomial ranks") {
  for (const auto& [count, rank] : {std::pair{6, 1}, {10, 2}, {20, 6}, {100, 40}, {10000, 4902}}) {
    std::vector<double> values(count);
    std::iota(values.rbegin(), values.rend(), 1);
    const Interval interval = medianInterval(values).value();
    CHECK(interval.low == rank);
    CHECK(interval.high == count + 1 - rank);
  }
  CHECK(!medianInterval({1, 2, 3, 4, 5}));
  CHECK(quantile({4, 1, 3, 2}, 0.5) == 2.5);
}

TEST_CASE("under noise, a gate trips on a real slowdown and on nothing else") {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const Speedup same = simulate(seed, 30, 30), slower = simulate(seed, 30, 36);
    CHECK(same.verdict == Speedup::Verdict::NoChange);
    CHECK(!same.isSlowerByMoreThan(5));
    CHECK(slower.verdict == Speedup::Verdict::Slower);
    CHECK(slower.isSlowerByMoreThan(5));
    CHECK(!slower.isSlowerByMoreThan(25));
  }
}

TEST_CASE("an undecided gate gets more time") {
  const auto roundsFor = [](double slowdown) {
    BenchOptions options;
    options.maxSlowdown = slowdown;
    // The ratios are 0.5 and 2 in turn, so no interval ever gets narrower than that.
    return timeInterleaved({[] { return 40.0; }, [slow = false]() mutable { return (slow = !slow) ? 80.0 : 20.0; }},
                           options)
        .runsMs[0]
        .size();
  };
  CHECK(roundsFor(150) < 120);
  CHECK(roundsFor(5) > 600);
}

TEST_CASE("the models' runs are interleaved in alternating order") {
  std::string order;
  const auto model = [&](char name) { return [&order, name] { return order += name, 1.0; }; };
  BenchOptions options;
  options.warmup = 1;
  options.runs = 4;
  CHECK(timeInterleaved({model('a'), model('b')}, options).runsMs[1].size() == 4);
  CHECK(order ==
        "ab"
        "abbaabba");
}

TEST_CASE("a measurement ends when it is steady, or when time is up") {
  const InterleavedTimes quiet = timeInterleaved({[] { return 10.0; }}, {});
  CHECK(quiet.steady);
  CHECK(quiet.runsMs[0].size() < 150);
  Random random(1);
  const InterleavedTimes noisy = timeInterleaved({[&] { return random.uniform(50, 150); }}, {});
  CHECK(!noisy.steady);
  CHECK(std::abs(std::accumulate(noisy.runsMs[0].begin(), noisy.runsMs[0].end(), 0.0) - 10'000) < 150);
}

}  // namespace onnxfold
