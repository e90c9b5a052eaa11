#include "tool/driver/bench/statistics.h"

#include <algorithm>
#include <cmath>

namespace onnxfold {
namespace {

/// Two copies of one model differ by about this much, through where their buffers happen to lie.
constexpr double kSmallestChange = 1.02;

/// The largest k for which fewer than k heads in n tosses have a chance of at most 2.5%.
size_t lowerRank(size_t n) {
  double logChance = -static_cast<double>(n) * std::log(2.0);
  double total = 0;
  for (size_t k = 0;; ++k) {
    total += std::exp(logChance);
    if (total > 0.025) return k;
    logChance += std::log(static_cast<double>(n - k) / static_cast<double>(k + 1));
  }
}

}  // namespace

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

std::optional<Interval> medianInterval(std::vector<double> values) {
  const size_t rank = lowerRank(values.size());
  if (rank == 0) return std::nullopt;
  std::sort(values.begin(), values.end());
  return Interval{values[rank - 1], values[values.size() - rank]};
}

Speedup compareTimes(const std::vector<double>& first, const std::vector<double>& second) {
  constexpr double kClockTickMs = 1e-6;
  std::vector<double> ratios(first.size());
  for (size_t i = 0; i < ratios.size(); ++i) {
    ratios[i] = std::max(first[i], kClockTickMs) / std::max(second[i], kClockTickMs);
  }
  Speedup speedup{quantile(ratios, 0.5), medianInterval(ratios)};
  if (!speedup.interval) return speedup;
  speedup.verdict = Speedup::Verdict::NoChange;
  if (speedup.interval->low > kSmallestChange) speedup.verdict = Speedup::Verdict::Faster;
  if (speedup.interval->high < 1 / kSmallestChange) speedup.verdict = Speedup::Verdict::Slower;
  return speedup;
}

}  // namespace onnxfold
