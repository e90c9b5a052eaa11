#include "runtime/backend/resize_filter.h"

#include <algorithm>
#include <cmath>

#include "core/base/checked.h"
#include "core/base/memory.h"

namespace onnxfold {
namespace {

using Coordinates = ResizeParams::Coordinates;
using Rounding = ResizeParams::Rounding;

/// In float, as in other runtimes: which neighbour is the nearest depends on the last bit.
struct Mapping {
  float positionOf(int64_t output) const {
    const auto x = static_cast<float>(output);
    const float centered = (x + 0.5F) / scale - 0.5F;
    switch (coordinates) {
      case Coordinates::HalfPixelSymmetric: return from / 2 * (1 - to / exactLength) + centered;
      case Coordinates::PytorchHalfPixel: return to > 1 ? centered : 0;
      case Coordinates::AlignCorners: return to > 1 ? x * (from - 1) / (exactLength - 1) : 0;
      case Coordinates::Asymmetric: return x / scale;
      case Coordinates::TfHalfPixelForNearest: return (x + 0.5F) / scale;
      default: return centered;
    }
  }

  Coordinates coordinates;
  float from, to, scale, exactLength;
};

double nearestTo(double position, Rounding rounding, float scale) {
  if (rounding == Rounding::PreferFloor) return std::ceil(position - 0.5);
  if (rounding == Rounding::PreferCeil) return std::floor(position + 0.5);
  const bool roundsUp = rounding == Rounding::Ceil || (rounding == Rounding::Simple && scale < 1);
  return roundsUp ? std::ceil(position) : std::floor(position);
}

/// A tent, or Keys' cubic.
double weightAt(double distance, const ResizeParams& params) {
  if (params.mode == ResizeParams::Mode::Linear) return std::max(0.0, 1 - distance);
  const double a = params.cubicCoefficient;
  if (distance <= 1) return (distance - 1) * ((a + 2) * distance * distance - distance - 1);
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

int64_t clamped(double place, int64_t size) {
  return static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(size - 1)));
}

ResizeTaps interpolateAt(double position, int64_t size, const ResizeParams& params) {
  ResizeTaps taps;
  double total = 0;
  for (int64_t i = 0; i < ResizeTaps::kMaxCount; ++i) {
    const double place = std::floor(position) + static_cast<double>(i - 1);
    const double weight = weightAt(std::abs(place - position), params);
    if (weight == 0 || (params.excludeOutside && (place < 0 || place >= static_cast<double>(size)))) continue;
    taps.sources[taps.count] = clamped(place, size);
    taps.weights[taps.count++] = static_cast<float>(weight);
    total += weight;
  }
  for (float& weight : taps.weights) weight = total == 0 ? 0 : static_cast<float>(weight / total);
  taps.count = std::max<int64_t>(taps.count, 1);
  return taps;
}

}  // namespace

std::vector<ResizeTaps> resizeFilter(const ResizeParams& params, size_t axis, int64_t from, int64_t to) {
  Mapping mapping{params.coordinates, static_cast<float>(from), static_cast<float>(to)};
  mapping.scale = params.scales.empty() ? mapping.to / mapping.from : params.scales[axis];
  mapping.exactLength = params.sizes.empty() ? mapping.scale * mapping.from : mapping.to;
  requireRoomFor(checkedMul(to, sizeof(ResizeTaps)));
  std::vector<ResizeTaps> filter;
  filter.reserve(to);
  for (int64_t output = 0; output < to; ++output) {
    const double position = mapping.positionOf(output);
    if (from == to && mapping.scale == 1) {
      filter.push_back({1, {output}, {1}});
    } else if (params.mode == ResizeParams::Mode::Nearest) {
      filter.push_back({1, {clamped(nearestTo(position, params.rounding, mapping.scale), from)}, {1}});
    } else {
      filter.push_back(interpolateAt(position, from, params));
    }
  }
  return filter;
}

}  // namespace onnxfold
