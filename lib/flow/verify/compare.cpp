#include "flow/verify/compare.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/base/text.h"
#include "core/ir/facts.h"
#include "core/tensor/convert.h"
#include "flow/verify/measure.h"

namespace onnxfold {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kBlock = 1024;
using Block = std::array<double, kBlock>;

std::span<double> loadBlock(const Tensor& tensor, int64_t first, Block& block) {
  const auto values = std::span(block).first(std::min(kBlock, tensor.size() - first));
  loadElements(tensor.type(), tensor.bytes().data(), first, values);
  return values;
}

bool isReal(ElementType type) { return isFloating(type) || isInteger(type) || type == ElementType::Bool; }

/// The largest magnitude. A mask's stand-ins for infinity do not count, or they would hide every difference:
/// they are large, and far above a good share of ordinary numbers.
double scaleOf(const Tensor& tensor) {
  constexpr double kSmallestStandIn = 8192, kGap = 64, kSmallestOrdinary = 1e-2;
  struct Octave {
    double largest = 0;
    int64_t count = 0;
  };
  std::vector<Octave> octaves(2048);
  Block block{};
  for (int64_t first = 0; first < tensor.size(); first += kBlock) {
    for (const double value : loadBlock(tensor, first, block)) {
      Octave& octave = octaves[std::bit_cast<uint64_t>(value) >> 52 & 2047];
      octave = {std::max(octave.largest, std::fabs(value)), octave.count + 1};
    }
  }
  int64_t below = tensor.size() - octaves.back().count;
  double scale = 0, above = 0;
  for (auto octave = octaves.rbegin() + 1; octave != octaves.rend(); below -= (octave++)->count) {
    if (octave->count == 0) continue;
    const bool ordinary = above >= 1e30 || (octave->largest >= kSmallestOrdinary && below * 20 >= tensor.size());
    const bool masked = isFloating(tensor.type()) && above >= kSmallestStandIn && above >= kGap * octave->largest;
    if (scale == 0 || (masked && ordinary)) scale = octave->largest;
    above = octave->largest;
  }
  return scale;
}

TensorDifference incomparable(const std::string& name, std::string note) {
  return {name, false, kInfinity, kInfinity, std::move(note)};
}

TensorDifference compareNumbers(const std::string& name, const Tensor& expected, const Tensor& actual,
                                const Tolerance& tolerance, const Leeway& leeway) {
  const bool floating = isFloating(expected.type());
  const double precision = floating ? std::max(leeway.precision, defaultPrecision(expected.type())) : 0;
  const double scale = scaleOf(expected);
  const double rtol = tolerance.rtol.value_or(precision), atol = tolerance.atol.value_or(precision * scale);
  double largest = 0;
  int64_t outside = 0, firstOutside = 0;
  Block wanted{}, got{};
  for (int64_t first = 0; first < expected.size(); first += kBlock) {
    const size_t count = loadBlock(expected, first, wanted).size();
    loadBlock(actual, first, got);
    for (size_t i = 0; i < count; ++i) {
      const double error = std::fabs(wanted[i] - got[i]);
      if (error <= atol + rtol * std::fabs(wanted[i]) && error < kInfinity) {
        if (error > largest && std::fabs(wanted[i]) <= scale) largest = error;
      } else if (wanted[i] != got[i] && !(std::isnan(wanted[i]) && std::isnan(got[i]))) {
        largest = std::isnan(error) ? kInfinity : std::max(largest, error);
        if (outside++ == 0) firstOutside = first + static_cast<int64_t>(i);
      }
    }
  }
  if (!floating && largest == 0 && scale >= 0x1p53 && rtol == 0 && atol == 0)
    return {name, false, 1, 1 / scale, "large integers differ in their last digits"};
  TensorDifference difference{name, outside == 0, largest, largest == 0 ? 0 : largest / scale};
  if (leeway.flippedRoundings && isInteger(expected.type()) && largest <= 1 && outside <= 1 + expected.size() / 200)
    difference.matches = true;
  if (!difference.matches) {
    difference.note = cat(outside, " of ", expected.size(), " elements differ; element ", firstOutside, " is ",
                          actual.doubleAt(firstOutside), ", not ", expected.doubleAt(firstOutside));
  }
  return difference;
}

TensorDifference compareTensors(const std::string& name, const Tensor& expected, const Tensor& actual,
                                const Tolerance& tolerance, const Leeway& leeway) {
  if (expected.type() != actual.type() || expected.shape() != actual.shape())
    return incomparable(name, cat("it is ", describe(actual), ", not ", describe(expected)));
  if (expected == actual) return {name};
  return isReal(expected.type()) ? compareNumbers(name, expected, actual, tolerance, leeway)
                                 : incomparable(name, "the elements differ");
}

}  // namespace

double defaultPrecision(ElementType type) {
  switch (type) {
    case ElementType::Double: return 1e-9;
    case ElementType::Float: return 1e-4;
    case ElementType::Float16:
    case ElementType::BFloat16: return 4 * epsilon(type);
    default: return 0;
  }
}

TensorDifference measureDifference(const std::string& name, const Datum& expected, const Datum& actual,
                                   const Tolerance& tolerance, const Leeway& leeway) {
  if (expected.kind != actual.kind)
    return incomparable(name, cat("it is ", describe(Facts::of(actual)), ", not ", describe(Facts::of(expected))));
  if (expected.isTensor()) return compareTensors(name, expected.tensor, actual.tensor, tolerance, leeway);
  if (expected.items.size() != actual.items.size())
    return incomparable(name, cat("it has ", actual.items.size(), " items, not ", expected.items.size()));
  TensorDifference worst{name};
  for (size_t i = 0; i < expected.items.size() && worst.matches; ++i) {
    const TensorDifference item = compareTensors(name, expected.items[i], actual.items[i], tolerance, leeway);
    worst = {name, item.matches, std::max(worst.maxAbsError, item.maxAbsError),
             std::max(worst.maxRelError, item.maxRelError), item.matches ? "" : cat("item ", i, ": ", item.note)};
  }
  return worst;
}

TensorDifference compareData(const std::string& name, const Datum& expected, const Datum& actual,
                             const Tolerance& tolerance) {
  return measureDifference(name, expected, actual, tolerance, {});
}

void Variation::observe(const Datum& datum) {
  if (datum.isTensor()) observe(datum.tensor);
  for (const Tensor& item : datum.items) observe(item);
}

void Variation::observe(const Tensor& tensor) {
  varies_ = varies_ || (!isReal(tensor.type()) && tensor.size() > 0);
  Block block{};
  for (int64_t first = 0; first < tensor.size() && !varies_; first += kBlock) {
    for (const double value : loadBlock(tensor, first, block)) {
      if (!std::isfinite(value)) continue;
      varies_ = varies_ || value != first_.value_or(value);
      first_ = value;
    }
  }
}

}  // namespace onnxfold
