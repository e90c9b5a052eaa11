#include "tool/driver/verify/magnitude.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tool/driver/run/scan_elements.h"

namespace onnxfold {
namespace {

constexpr double kSmallestStandIn = 8192;

/// Stand-ins are large, and far above a good share of ordinary numbers.
double scaleBelowStandIns(const Tensor& tensor) {
  constexpr double kGap = 64, kSmallestOrdinary = 1e-2;
  struct Octave {
    double largest = 0;
    int64_t count = 0;
  };
  std::vector<Octave> octaves(2048);
  scanElements(tensor, [&](int64_t, std::span<const double> values) {
    for (const double value : values) {
      Octave& octave = octaves[std::bit_cast<uint64_t>(value) >> 52 & 2047];
      octave = {std::max(octave.largest, std::fabs(value)), octave.count + 1};
    }
  });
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

/// NaN if there is one: its bits are above those of every number.
double largestMagnitude(const Tensor& tensor) {
  uint64_t largest = 0;
  scanElements(tensor, [&](int64_t, std::span<const double> values) {
    for (const double value : values) largest = std::max(largest, std::bit_cast<uint64_t>(std::fabs(value)));
  });
  return std::bit_cast<double>(largest);
}

}  // namespace

std::span<const double> BlockReader::from(int64_t first) {
  const auto values = std::span(block_).first(std::min(Channels::kBlock, tensor_.size() - first));
  loadElements(tensor_.type(), tensor_.bytes().data(), first, values);
  return values;
}

double scaleOf(const Tensor& tensor) {
  const double largest = largestMagnitude(tensor);
  return largest < kSmallestStandIn ? largest : scaleBelowStandIns(tensor);
}

std::span<const Tensor> tensorsOf(const Datum& datum) {
  return datum.isTensor() ? std::span(&datum.tensor, 1) : std::span(datum.items);
}

bool hasNonFinite(const Datum& datum) {
  return std::ranges::any_of(tensorsOf(datum), [](const Tensor& tensor) {
    return isFloating(tensor.type()) && !std::isfinite(largestMagnitude(tensor));
  });
}

void Variation::observe(const Datum& datum) {
  for (const Tensor& tensor : tensorsOf(datum)) {
    varies_ = varies_ || (!isRealType(tensor.type()) && tensor.size() > 0);
    BlockReader reader(tensor);
    for (int64_t first = 0; first < tensor.size() && !varies_; first += Channels::kBlock) {
      for (const double value : reader.from(first)) {
        if (!std::isfinite(value)) continue;
        varies_ = varies_ || (numbers_ > 0 && value != last_);
        last_ = value;
        ++numbers_;
      }
    }
  }
}

}  // namespace onnxfold
