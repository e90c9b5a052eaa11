#include "tool/driver/verify/compare.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/ir/facts.h"
#include "tool/driver/run/scan_elements.h"
#include "tool/driver/verify/magnitude.h"
#include "tool/driver/verify/noise.h"

namespace onnxfold {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// An element near 0 is a sum of terms as large as its channel's other elements, and has their rounding.
/// But a channel may join unlike things too, so its scale counts only up to this share of the tensor's.
constexpr double kLargestChannelShare = 1.0 / 8;
/// Sigmoid, Erf and their like are exact only in relation to 1, however small the result.
constexpr double kUnitShare = 1.0 / 100;

TensorDifference incomparable(const std::string& name, std::string note) {
  return {.name = name,
          .matches = false,
          .maxAbsError = kInfinity,
          .maxRelError = kInfinity,
          .note = std::move(note),
          .excess = kInfinity};
}

/// Two tensors of one shape and real type.
class NumberComparison {
 public:
  NumberComparison(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance, const Leeway& leeway)
      : expected_(expected),
        actual_(actual),
        channels_(expected.shape()),
        precision_(isFloating(expected.type()) && !leeway.isWhole
                       ? std::max(leeway.precision, defaultPrecision(expected.type()))
                       : 0),
        scale_(scaleOf(expected)),
        rtol_(tolerance.rtol.value_or(precision_)),
        atol_(tolerance.atol.value_or(
            leeway.isInner ? precision_ * scale_ : std::min(rtol_, precision_) * kUnitShare * std::min(scale_, 1.0))),
        maxChannelTolerance_(precision_ * scale_ * (tolerance.rtol ? 1 : kLargestChannelShare)) {
    if (tolerance.atol || leeway.isInner || precision_ == 0) return;
    channelScales_.resize(channels_.count());
    BlockReader reader(expected);
    channels_.accumulate(
        [&](int64_t first, std::span<double> out) {
          std::ranges::transform(reader.from(first), out.begin(),
                                 [&](double value) { return std::fabs(value) <= scale_ ? std::fabs(value) : 0; });
        },
        channelScales_);
  }

  TensorDifference result(const std::string& name, const Noise::Item* noise, bool isRequantized) {
    std::vector<Channels::Sums> errors(channels_.count());
    std::array<double, Channels::kBlock> block{};
    if (noise != nullptr) {
      channels_.accumulate([&](int64_t first, std::span<double> out) { findErrors(first, out); }, errors);
    } else {
      for (int64_t first = 0; first < expected_.size(); first += Channels::kBlock) findErrors(first, block);
    }
    if (precision_ == 0 && largest_ == 0 && scale_ >= 0x1p53 && rtol_ == 0 && atol_ == 0)
      return {name, false, 1, 1 / scale_, "large integers differ in their last digits", kInfinity};
    TensorDifference difference{name, true, std::max(largest_, largestOfStandIns_),
                                largest_ == 0 ? 0 : largest_ / scale_};
    if (outside_ == 0) return difference;
    difference.excess = kInfinity;
    if (noise != nullptr && static_cast<double>(specials_) <= Noise::kMargin * static_cast<double>(noise->specialFlips))
      difference.excess = noise->excess(channels_, errors);
    if (isRequantized && largest_ <= 1 && outside_ <= 1 + expected_.size() / 200) difference.excess = 1;
    difference.matches = difference.excess <= 1;
    if (difference.matches) return difference;
    if (specials_ > 0) difference.maxAbsError = difference.maxRelError = kInfinity;
    difference.note = cat(outside_, " of ", expected_.size(), " elements differ; element ", worst_, " is ",
                          actual_.doubleAt(worst_), ", not ", expected_.doubleAt(worst_));
    return difference;
  }

 private:
  /// The finite errors that are outside the tolerance, and 0 for the others.
  void findErrors(int64_t first, std::span<double> out) {
    const std::span<const double> wanted = wanted_.from(first), got = got_.from(first);
    out = out.first(wanted.size());
    channelScales_.empty() ? void(std::ranges::fill(out, 0)) : channels_.tightest(channelScales_, first, out);
    double largest = largest_;
    for (size_t i = 0; i < out.size(); ++i) {
      const double error = std::fabs(wanted[i] - got[i]), size = std::fabs(wanted[i]);
      const double allowed = atol_ + std::min(rtol_ * out[i], maxChannelTolerance_) + rtol_ * size;
      out[i] = 0;
      if (error <= allowed && error < kInfinity) {
        // A mask's stand-in for infinity is its own scale.
        if (size > scale_) {
          largestOfStandIns_ = std::max(largestOfStandIns_, error);
        } else if (error > largest) {
          largest = error;
        }
      } else if (wanted[i] != got[i] && !(std::isnan(wanted[i]) && std::isnan(got[i]))) {
        const bool isSpecial = !std::isfinite(error);
        out[i] = isSpecial ? 0 : error;
        largest = std::max(largest, out[i]);
        specials_ += isSpecial ? 1 : 0;
        ++outside_;
        const double badness = isSpecial ? kInfinity : error / std::max(allowed, 1e-300);
        if (badness > worstBadness_)
          std::tie(worst_, worstBadness_) = std::pair(first + static_cast<int64_t>(i), badness);
      }
    }
    largest_ = largest;
  }

  const Tensor &expected_, &actual_;
  BlockReader wanted_{expected_}, got_{actual_};
  Channels channels_;
  double precision_, scale_, rtol_, atol_, maxChannelTolerance_;
  std::vector<Channels::Sums> channelScales_;
  double largest_ = 0, largestOfStandIns_ = 0, worstBadness_ = 0;
  /// Elements outside the tolerance, those of them with a NaN or an infinity, and the one to show.
  int64_t outside_ = 0, specials_ = 0, worst_ = 0;
};

TensorDifference compareTensors(const std::string& name, const Tensor& expected, const Tensor& actual,
                                const Tolerance& tolerance, const Leeway& leeway, size_t item) {
  // The user's tolerance is final.
  const Noise::Item* noise = leeway.noise != nullptr && !tolerance.isSet() ? leeway.noise->item(item) : nullptr;
  if (expected.type() != actual.type() || expected.shape() != actual.shape()) {
    const auto change = static_cast<double>(std::abs(expected.size() - actual.size()));
    const bool isNoise = noise != nullptr && expected.type() == actual.type() && expected.rank() == actual.rank() &&
                         change > 0 && change <= Noise::kMargin * static_cast<double>(noise->sizeChange);
    if (isNoise) return {.name = name, .note = "rounding changes its size", .excess = 1};
    return incomparable(name, cat("it is ", describe(actual), ", not ", describe(expected)));
  }
  if (expected == actual) return {name};
  if (!isRealType(expected.type())) return incomparable(name, "the elements differ");
  if (noise != nullptr && (noise->runs == 0 || noise->shape != expected.shape())) noise = nullptr;
  return NumberComparison(expected, actual, tolerance, leeway)
      .result(name, noise, leeway.isRequantized && !tolerance.isSet());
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

Tensor withRowsAligned(const Tensor& expected, const Tensor& actual) {
  const std::vector<double> wanted = expected.toDoubles();
  std::vector<double> values = actual.toDoubles();
  for (auto row = values.begin(); row != values.end(); row += actual.dim(-1)) {
    // The largest element is no mask's stand-in for infinity.
    const auto largest = std::max_element(row, row + actual.dim(-1));
    const double offset = wanted[largest - values.begin()] - *largest;
    std::for_each(row, row + actual.dim(-1), [&](double& value) { value += offset; });
  }
  return Tensor::ofDoubles(actual.type(), actual.shape(), values);
}

TensorDifference compareData(const std::string& name, const Datum& expected, const Datum& actual,
                             const Tolerance& tolerance, const Leeway& leeway) {
  if (expected.kind != actual.kind)
    return incomparable(name, cat("it is ", describe(Facts::of(actual)), ", not ", describe(Facts::of(expected))));
  if (expected.items.size() != actual.items.size())
    return incomparable(name, cat("it has ", actual.items.size(), " items, not ", expected.items.size()));
  const std::span<const Tensor> wanted = tensorsOf(expected), got = tensorsOf(actual);
  TensorDifference worst{name};
  for (size_t i = 0; i < wanted.size() && worst.matches; ++i) {
    TensorDifference item = compareTensors(name, wanted[i], got[i], tolerance, leeway, i);
    if (expected.isSequence() && !item.note.empty()) item.note = cat("item ", i, ": ", item.note);
    if (expected.isMap() && i == 0 && !item.matches) return incomparable(name, "its keys differ");
    worst.include(item);
  }
  if (worst.excess > 0 && leeway.noise != nullptr) worst.noise = leeway.noise->largestMove();
  return worst;
}

}  // namespace onnxfold
