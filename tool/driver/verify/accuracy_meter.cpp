#include "tool/driver/verify/accuracy_meter.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/tensor/transform.h"
#include "tool/driver/run/kv_cache.h"
#include "tool/driver/verify/boxes.h"
#include "tool/driver/verify/output_parts.h"

namespace onnxfold {
namespace {

/// From this ratio of root mean squares on, one part would hide the other's errors.
constexpr double kUnlikeScales = 4;
/// Exports fill masked places with at least this, which would drown all other numbers.
constexpr double kMaskValue = 1e4;

double logSumExp(std::span<const float> row) {
  const float largest = std::ranges::max(row);
  double sum = 0;
  for (const float number : row) sum += std::exp(number - largest);
  return largest + std::log(sum);
}

double klDivergence(std::span<const float> expected, std::span<const float> actual) {
  const double first = logSumExp(expected), second = logSumExp(actual);
  double sum = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double share = std::exp(static_cast<float>(expected[i] - first));
    if (share > 0) sum += share * (expected[i] - first - (actual[i] - second));
  }
  return std::max(sum, 0.0);
}

}  // namespace

void Sums::add(std::span<const float> expected, std::span<const float> actual) {
  Sums sums;
  for (size_t i = 0; i < std::max(expected.size(), actual.size()); ++i) {
    const double first = i < expected.size() ? expected[i] : 0, second = i < actual.size() ? actual[i] : 0;
    if (!std::isfinite(first - second)) {
      sums.isBroken = sums.isBroken || !(first == second || (std::isnan(first) && std::isnan(second)));
      continue;
    }
    if (first == second && std::abs(first) >= kMaskValue) continue;
    sums.signal += first * first;
    sums.other += second * second;
    sums.noise += (first - second) * (first - second);
  }
  sums.count = static_cast<double>(expected.size());
  *this += sums;
}

Sums& Sums::operator+=(const Sums& more) {
  count += more.count;
  signal += more.signal;
  other += more.other;
  noise += more.noise;
  isBroken = isBroken || more.isBroken;
  return *this;
}

double Sums::cosine() const {
  if (!isBroken && noise == 0) return 1;
  if (isBroken || signal == 0 || other == 0) return 0;
  return std::min(1.0, (signal + other - noise) / 2 / std::sqrt(signal) / std::sqrt(other));
}

double Sums::sqnr() const { return isBroken ? -INFINITY : noise == 0 ? INFINITY : 10 * std::log10(signal / noise); }

AccuracyMeter::AccuracyMeter(const Graph& graph, bool isThorough) : isThorough_(isThorough) {
  const KvCache cache = findKvCache(graph);
  for (const Value* value : graph.outputs()) {
    Output& output = outputs_.emplace_back(Output{value->name()});
    output.isLogits = cache.logits == outputs_.size() - 1;
    output.isCache =
        cache.logits && std::ranges::count(cache.entries, outputs_.size() - 1, &KvCache::Entry::present) > 0;
    if (output.isCache) continue;
    output.isSelected = followsSelection(*value);
    output.holdsClasses = holdsClasses(*value);
    output.seams = findSeams(*value);
  }
}

void AccuracyMeter::add(const std::vector<Datum>& expected, const std::vector<Datum>& actual) {
  ++samples_;
  std::optional<BoxPairing> pairing;
  for (size_t i = 0; i < outputs_.size() && !pairing; ++i) {
    const Tensor &first = expected[i].tensor, &second = actual[i].tensor;
    if (!outputs_[i].isSelected || !BoxPairing::takes(first) || !BoxPairing::takes(second) ||
        first.dim(-1) != second.dim(-1))
      continue;
    pairing.emplace(first, second);
    if (!BoxPairing::holdsBoxes(first)) continue;
    outputs_[i].boxes.sum += pairing->matchedBoxes();
    outputs_[i].boxes.total += pairing->boxes();
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    const Datum &first = expected[i], &second = actual[i];
    if (first.kind != second.kind || first.items.size() != second.items.size()) {
      output.whole.isBroken = true;
      continue;
    }
    for (size_t item = 0; item < first.items.size(); ++item)
      addTensor(output, first.items[item], second.items[item], {});
    if (!first.isTensor() || (output.isCache && !isThorough_)) continue;
    const bool isSorted = pairing && output.isSelected && isRealType(first.tensor.type());
    addTensor(output, first.tensor, second.tensor,
              isSorted ? pairing->inFirstOrder(first.tensor, second.tensor) : std::nullopt);
  }
}

void AccuracyMeter::addTensor(Output& output, const Tensor& expected, const Tensor& actual,
                              std::optional<std::vector<float>> sorted) const {
  const auto countEqual = [&](const auto& first, const auto& second) {
    for (size_t i = 0; i < std::min(first.size(), second.size()); ++i)
      output.equal.sum += first[i] == second[i] ? 1 : 0;
    output.equal.total += std::max(first.size(), second.size());
  };
  // Lengths may depend on the data, but the same numbers in another shape are another result.
  if (expected.rank() != actual.rank() ||
      (expected.size() == actual.size() && expected.size() > 0 && expected.shape() != actual.shape()))
    output.whole.isBroken = true;
  if (expected.type() == ElementType::String) return countEqual(expected.strings(), actual.strings());
  if (!isRealType(expected.type())) return countEqual(expected.bytes(), actual.bytes());
  const bool wasSorted = sorted.has_value();
  const std::vector<float> first = expected.toFloats(), second = sorted ? std::move(*sorted) : actual.toFloats();
  if (output.holdsClasses) return countEqual(first, second);
  // Other bytes are samples of a picture or a sound; wider integers are indices.
  if (!isFloating(expected.type()) && (expected.type() == ElementType::Bool || bitWidth(expected.type()) > 16))
    return wasSorted ? countEqual(first, second) : countEqual(expected.toInts(), actual.toInts());
  output.whole.add(first, second);
  if (first.empty() || second.size() < first.size() || (!wasSorted && expected.shape() != actual.shape())) return;
  const auto slice = [](const std::vector<float>& all, int64_t start, int64_t size) {
    return std::span(all).subspan(start, size);
  };
  for (const auto& [axis, places] : output.seams) {
    if (axis >= expected.rank() || *places.rbegin() > expected.dim(axis)) continue;
    std::vector<Sums>& parts = output.parts[axis];
    parts.resize(places.size() + 1);
    const int64_t stride = denseStrides(expected.shape())[axis];
    Ints ends(places.begin(), places.end());
    ends.push_back(expected.dim(axis));
    for (int64_t start = 0; start < expected.size();) {
      for (size_t i = 0; i < parts.size(); ++i) {
        const int64_t size = (ends[i] - (i > 0 ? ends[i - 1] : 0)) * stride;
        parts[i].add(slice(first, start, size), slice(second, start, size));
        start += size;
      }
    }
  }
  const int64_t width = expected.rank() == 2 || expected.rank() == 3 ? expected.dim(-1) : 0;
  if (!isThorough_ || width < 2 || output.isSelected || !output.seams.empty()) return;
  for (int64_t start = 0; start < expected.size(); start += width) {
    const std::span<const float> a = slice(first, start, width), b = slice(second, start, width);
    output.agreement.sum += std::ranges::max_element(a) - a.begin() == std::ranges::max_element(b) - b.begin() ? 1 : 0;
    ++output.agreement.total;
    if (!output.isLogits) continue;
    output.divergence.sum += klDivergence(a, b);
    ++output.divergence.total;
  }
}

/// Neighbours of like scales are one part.
void AccuracyMeter::addParts(const Output& output, std::vector<OutputAccuracy>& list) {
  const auto power = [](const Sums& sums) { return sums.signal / std::max(sums.count, 1.0); };
  for (const auto& [axis, parts] : output.parts) {
    std::string prefix = output.name + '[';
    for (int64_t i = 0; i < axis; ++i) prefix += ":, ";
    auto seam = output.seams.at(axis).begin();
    std::string start = "0";
    Sums joined = parts[0];
    const auto close = [&](const std::string& end) {
      list.push_back({cat(prefix, start, ':', end, ']'), joined.cosine(), joined.sqnr()});
      start = end;
      joined = {};
    };
    for (size_t i = 1; i < parts.size(); ++i, ++seam) {
      const auto [less, more] = std::minmax({power(joined), power(parts[i])});
      if (more > less * kUnlikeScales * kUnlikeScales) close(cat(*seam));
      joined += parts[i];
    }
    if (start != "0") close("");
  }
}

std::string AccuracyMeter::whyBlind() const {
  const auto isBlank = [](const Output& output) {
    return output.isCache ||
           (output.whole.signal + output.whole.other == 0 && !output.whole.isBroken && output.equal.total == 0);
  };
  for (const Output& output : outputs_) {
    if (output.isSelected && isBlank(output)) return cat("no sample gives anything in ", quote(output.name));
  }
  return std::ranges::all_of(outputs_, isBlank) ? "the samples give no output but zeros and numbers that are not finite"
                                                : "";
}

Accuracy AccuracyMeter::result() const {
  Accuracy accuracy{.samples = samples_};
  for (const Output& output : outputs_) {
    const std::optional<double> equal = output.whole.isBroken ? std::nullopt : output.equal.value();
    accuracy.outputs.push_back({output.name, equal.value_or(output.whole.cosine()),
                                equal ? std::nullopt : std::optional(output.whole.sqnr()), output.agreement.value(),
                                output.divergence.value(), output.boxes.value(), output.isCache});
    addParts(output, accuracy.outputs);
  }
  return accuracy;
}

}  // namespace onnxfold
