#include "passes/quantize/statistics.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/tensor/transform.h"

namespace onnxfold::quantize {
namespace {

constexpr int64_t kBins = 4096;
/// Kernels multiply scales, which must stay far from the ends of float.
constexpr double kSmallestRange = 0x1p-40;
/// Clipping errors all point one way and hit the numbers that matter most, and unseen samples clip more.
constexpr double kClipWeight = 16;

}  // namespace

Grid Grid::covering(double low, double high, bool isSigned) {
  low = std::min(low, 0.0);
  high = std::max(high, kSmallestRange);
  if (isSigned) return {static_cast<float>(std::max(-low, high) / 127), 0};
  const double scale = (high - low) / 255;
  return {static_cast<float>(scale), static_cast<int>(std::lround(-low / scale))};
}

void TensorStatistics::add(const Tensor& floats) {
  if (floats.size() == 0) return;
  addToChannels(floats);
  count_ += floats.size();
  ++runs_;
  widenHistogram();
  const auto perBin = static_cast<float>(kBins / 2.0 / limit_);
  for (const float number : floats.values<float>()) {
    if (std::isfinite(number)) ++bins_[static_cast<size_t>(number * perBin + kBins / 2.0F)];
  }
}

void TensorStatistics::addToChannels(const Tensor& floats) {
  const int64_t count = axis_ ? floats.dim(*axis_) : 1;
  const int64_t run = !axis_ ? floats.size() : *axis_ < 0 ? 1 : denseStrides(floats.shape())[*axis_];
  require(channels_.empty() || std::ssize(channels_) == count, "a layer's channels differ from sample to sample");
  channels_.resize(count);
  const std::span<const float> numbers = floats.values<float>();
  for (int64_t start = 0; start < floats.size();) {
    for (Channel& stored : channels_) {
      Channel channel = stored;
      for (const float number : numbers.subspan(start, run)) {
        if (!std::isfinite(number)) {
          isFinite_ = false;
          continue;
        }
        channel.low = std::min(channel.low, number);
        channel.high = std::max(channel.high, number);
        channel.sum += number;
        channel.squares += double{number} * number;
      }
      stored = channel;
      start += run;
    }
  }
}

void TensorStatistics::widenHistogram() {
  const double needed = std::max(magnitude() * 1.001, kSmallestRange);
  if (bins_.empty()) {
    bins_.resize(kBins);
    limit_ = std::exp2(std::ceil(std::log2(needed)));
  }
  while (limit_ < needed) {
    std::vector<uint64_t> merged(kBins);
    for (int64_t bin = 0; bin < kBins; ++bin) merged[kBins / 4 + bin / 2] += bins_[bin];
    bins_ = std::move(merged);
    limit_ *= 2;
  }
}

double TensorStatistics::magnitude() const {
  double largest = 0;
  for (const Channel& channel : channels_) largest = std::max(largest, channel.magnitude());
  return largest;
}

bool TensorStatistics::isRectified() const {
  return std::ranges::all_of(channels_, [](const Channel& channel) { return channel.low == 0; });
}

double TensorStatistics::middleOf(int64_t bin) const { return ((bin + 0.5) * 2 / kBins - 1) * limit_; }

double TensorStatistics::meanOf(const std::function<double(double)>& function) const {
  double sum = 0;
  for (int64_t bin = 0; bin < kBins; ++bin) sum += bins_[bin] > 0 ? bins_[bin] * function(middleOf(bin)) : 0;
  return sum / count_;
}

Grid TensorStatistics::bestGrid(bool isSigned, const Range& matters, double headroom) const {
  constexpr int kSteps = 48, kLastStep = 4;
  double low = 0, high = 0;
  for (const Channel& channel : channels_) {
    low = std::min<double>(low, std::max(channel.low * headroom, matters.low));
    high = std::max<double>(high, std::min(channel.high * headroom, matters.high));
  }
  if (isSigned) low = -(high = std::max(-low, high));
  std::vector<double> clipsLow(kSteps + 1), clipsHigh(kSteps + 1);
  double rounded = 0;
  for (int64_t bin = 0; bin < kBins; ++bin) {
    // This one holds the zeros of a Relu, which are exact.
    if (bin == kBins / 2 || bins_[bin] == 0) continue;
    const double number = std::clamp(middleOf(bin) * headroom, low, high), count = bins_[bin];
    rounded += count;
    for (int step = kLastStep; step <= kSteps; ++step) {
      const double beyond = std::max(0.0, std::abs(number) - std::abs(number < 0 ? low : high) * step / kSteps);
      (number < 0 ? clipsLow : clipsHigh)[step] += count * beyond * beyond;
    }
  }
  Grid best;
  double least = INFINITY;
  for (int below = kSteps; below >= kLastStep; --below) {
    for (int above = kSteps; above >= kLastStep; --above) {
      const Grid grid = Grid::covering(low * below / kSteps, high * above / kSteps, isSigned);
      const double error = rounded * grid.scale * grid.scale / 12 + kClipWeight * (clipsLow[below] + clipsHigh[above]);
      if (error >= least) continue;
      least = error;
      best = grid;
    }
  }
  return best;
}

const TensorStatistics* find(const Statistics& statistics, const std::string& name) {
  const auto found = statistics.find(name);
  return found != statistics.end() && found->second.wasSeen() ? &found->second : nullptr;
}

}  // namespace onnxfold::quantize
