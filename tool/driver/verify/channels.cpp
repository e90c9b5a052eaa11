#include "tool/driver/verify/channels.h"

#include <algorithm>
#include <array>

namespace onnxfold {
namespace {

/// Fewer elements say little about a channel's scale or noise.
constexpr int64_t kMinElements = 8;
/// But along an axis as short as one detection, every element may be a thing of its own.
constexpr int64_t kShortAxis = 64;
constexpr int kNeighboursShift = 5;
/// A box, a score and 80 classes, with room to spare.
constexpr int64_t kMaxColumns = 128;

}  // namespace

Channels::Channels(const Shape& shape) {
  for (const int64_t size : shape) elements_ *= size;
  int64_t stride = elements_;
  for (const int64_t size : shape) {
    if (size <= 1 || elements_ == 0) continue;
    stride /= size;
    rowSize_ = size;
    const bool isLong = elements_ / size < kMinElements && size > kShortAxis;
    count_ += axes_.emplace_back(Axis{size, stride, count_, isLong ? kNeighboursShift : 0}).channels();
    for (int64_t columns = kMaxColumns; isLong && stride == 1 && columns > 1; --columns) {
      // A wider table's columns tell apart all that those of its divisors do.
      const auto refines = [&](const Axis& axis) {
        return axis.stride == 1 && axis.shift == 0 && axis.size % columns == 0;
      };
      if (size % columns == 0 && elements_ / columns >= kMinElements && std::ranges::none_of(axes_, refines))
        count_ += axes_.emplace_back(Axis{columns, 1, count_, 0}).channels();
    }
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
    to = {std::max(to.largest, more.largest), to.total + more.total, to.squares + more.squares};
  };
  std::array<double, kBlock> block{};
  for (int64_t first = 0; first < elements_; first += kBlock) {
    const auto values = std::span(block).first(std::min(kBlock, elements_ - first));
    magnitudes(first, values);
    forEachRun(first, std::ssize(values), [&](int64_t at, int64_t length) {
      Sums run;
      for (const double value : values.subspan(at, length)) add(run, {value, value, value * value});
      if (run.largest == 0) return;
      add(sums[kWhole], run);
      for (const Axis& axis : axes_) {
        int64_t index = axis.indexOf(first + at);
        if (axis.stride > 1) {
          add(sums[axis.channelAt(index)], run);
          continue;
        }
        for (const double value : values.subspan(at, length)) {
          add(sums[axis.channelAt(index)], {value, value, value * value});
          if (++index == axis.size) index = 0;
        }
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
    std::ranges::fill(out.subspan(at, length), ofRun);
    for (const Axis& axis : axes_) {
      int64_t index = axis.indexOf(first + at);
      for (double& least : out.subspan(at, axis.stride == 1 ? length : 0)) {
        least = std::min(least, sums[axis.channelAt(index)].largest);
        if (++index == axis.size) index = 0;
      }
    }
  });
}

}  // namespace onnxfold
