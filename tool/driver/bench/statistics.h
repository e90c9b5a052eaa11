#pragma once

#include <optional>
#include <vector>

namespace onnxfold {

/// Interpolates between neighbours. `values` must not be empty.
double quantile(std::vector<double> values, double share);

struct Interval {
  double low = 0, high = 0;
};

/// A 95% confidence interval for the median, from order statistics: timings are too skewed for a normal model.
/// Nothing for fewer than 6 values.
std::optional<Interval> medianInterval(std::vector<double> values);

/// The first model's time over the second one's: above 1, the second is faster.
struct Speedup {
  enum class Verdict { Faster, Slower, NoChange, TooFewRuns };

  /// Whether the whole interval says that the second model takes more than `percent` longer.
  bool isSlowerByMoreThan(double percent) const { return interval && 1 / interval->high > 1 + percent / 100; }

  /// Whether the whole interval lies on one side of that budget.
  bool decides(double percent) const {
    return isSlowerByMoreThan(percent) || (interval && 1 / interval->low <= 1 + percent / 100);
  }

  double ratio = 1;
  std::optional<Interval> interval;
  Verdict verdict = Verdict::TooFewRuns;
};

/// From times that were taken in pairs, so that what slows the machine for a while cancels.
Speedup compareTimes(const std::vector<double>& first, const std::vector<double>& second);

}  // namespace onnxfold
