#include "flow/verify/channels.h"

#include <algorithm>
#include <array>

namespace onnxfold {
namespace {

/// Fewer elements say little about a channel's scale or noise.
constexpr int64_t kLeastElements = 8;
/// But along an axis as short as one detection, every element may be a thing of its own.
constexpr int64_t kShortAxis = 64;
constexpr int kNeighboursShift = 5;

}  // namespace

Channels::Channels(const Shape& shape) {
  for (const int64_t size : shape) elements_ *= size;
  int64_t stride = elements_;
  for (const int64_t size : shape) {
    if (size <= 1 || elements_ == 0) continue;
    stride /= size;
    rowSize_ = size;
    const bool isLong = elements_ / size < kLeastElements && size > kShortAxis;
    count_ += axes_.emplace_back(Axis{size, stride, count_, isLong ? kNeighboursShift : 0}).channels();
  }
}

int64_t Channels::elementsIn(size_t channel) const {
  for (const Axis& axis : axes_) {
    if (channel >= axis.offset && channel < axis.offset + axis.channels()) return elements_ / axis.size << axis.shift;
  }
  return elements_;
}

template <class Visit>
void Channels::forEachRun(int64_t first, int64_t count, const Visit& visit) const {
  for (int64_t at = 0; at < count;) {
    const int64_t length = std::min(count - at, rowSize_ - (first + at) % rowSize_);
    visit(at, length);
    at += length;
  }
}

void Channels::accumulate(const Source& magnitudes, std::vector<Sums>& sums) const {
  const auto add = [](Sums& to, const Sums& more) {
    to = {std::max(to.largest, more.largest), to.squares + more.squares};
  };
  std::array<double, kBlock> block{};
  for (int64_t first = 0; first < elements_; first += kBlock) {
    const auto values = std::span(block).first(std::min(kBlock, elements_ - first));
    magnitudes(first, values);
    forEachRun(first, std::ssize(values), [&](int64_t at, int64_t length) {
      Sums run;
      for (const double value : values.subspan(at, length)) add(run, {value, value * value});
      if (run.largest == 0) return;
      add(sums[kWhole], run);
      for (const Axis& axis : axes_) {
        int64_t index = axis.indexOf(first + at);
        if (axis.stride > 1) {
          add(sums[axis.channelAt(index)], run);
          continue;
        }
        for (const double value : values.subspan(at, length))
          add(sums[axis.channelAt(index++)], {value, value * value});
      }
    });
  }
}

void Channels::tightest(const std::vector<Sums>& sums, int64_t first, std::span<double> out) const {
  forEachRun(first, std::ssize(out), [&](int64_t at, int64_t length) {
    double ofRun = sums[kWhole].largest;
    for (const Axis& axis : axes_) {
      if (axis.stride > 1) ofRun = std::min(ofRun, sums[axis.channelAt(axis.indexOf(first + at))].largest);
    }
    const int64_t column = (first + at) % rowSize_;
    for (int64_t i = 0; i < length; ++i)
      out[at + i] = axes_.empty() ? ofRun : std::min(ofRun, sums[axes_.back().channelAt(column + i)].largest);
  });
}

}  // namespace onnxfold
