#include <algorithm>
#include <cmath>

#include "runtime/reference/call.h"
#include "runtime/reference/interpolation.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

/// Resize works on one axis at a time.
namespace onnxfold::reference {
namespace {

using Coordinates = ResizeParams::Coordinates;
using Rounding = ResizeParams::Rounding;

/// Coordinates are floats, as the scales are: in double, places that should be ties would not be.
struct ResizedAxis {
  ResizedAxis(const ResizeParams& resize, const Shape& shape, size_t axis);
  float sourceOf(int64_t place) const;
  bool isOutside(float source) const { return crops() && !(source >= 0 && source <= static_cast<float>(from - 1)); }
  bool crops() const { return params.coordinates == Coordinates::TfCropAndResize; }
  bool isUnchanged() const { return from == to && scale == 1 && roiStart == 0 && roiEnd == 1; }

  const ResizeParams& params;
  int64_t from, to;
  /// The resized length before it is rounded down.
  float length;
  float scale, roiStart = 0, roiEnd = 1;
};

ResizedAxis::ResizedAxis(const ResizeParams& resize, const Shape& shape, size_t axis)
    : params(resize), from(shape[axis]) {
  if (params.sizes.empty()) {
    scale = params.scales[axis];
    length = scale * static_cast<float>(from);
    require(scale > 0 && length < 0x1p62F, "the scale ", scale, " is out of range");
    to = scale == 1 ? from : static_cast<int64_t>(length);
  } else {
    to = params.sizes[axis].value();
    length = static_cast<float>(to);
    scale = !params.scales.empty() ? params.scales[axis] : from == to ? 1 : length / static_cast<float>(from);
  }
  require(to >= 0 && (from > 0 || to == 0), "a size of ", from, " cannot become ", to);
  if (crops() && params.roi.size() == 2 * shape.size()) {
    roiStart = static_cast<float>(params.roi[axis]);
    roiEnd = static_cast<float>(params.roi[shape.size() + axis]);
  }
}

float ResizedAxis::sourceOf(int64_t place) const {
  const auto x = static_cast<float>(place), last = static_cast<float>(from - 1);
  const float halfPixel = (x + 0.5F) / scale - 0.5F;
  switch (params.coordinates) {
    case Coordinates::HalfPixel: return halfPixel;
    case Coordinates::HalfPixelSymmetric:
      return static_cast<float>(from) / 2 * (1 - static_cast<float>(to) / length) + halfPixel;
    case Coordinates::PytorchHalfPixel: return to > 1 ? halfPixel : 0;
    case Coordinates::AlignCorners: return to > 1 ? x * last / (length - 1) : 0;
    case Coordinates::Asymmetric: return x / scale;
    case Coordinates::TfHalfPixelForNearest: return (x + 0.5F) / scale;
    default:
      return to > 1 ? roiStart * last + x * (roiEnd - roiStart) * last / (length - 1)
                    : 0.5F * (roiStart + roiEnd) * last;
  }
}

double nearestPlace(const ResizedAxis& axis, double source) {
  switch (axis.params.rounding) {
    case Rounding::PreferFloor: return std::ceil(source - 0.5);
    case Rounding::PreferCeil: return std::floor(source + 0.5);
    case Rounding::Floor: return std::floor(source);
    case Rounding::Ceil: return std::ceil(source);
    default: return axis.scale < 1 ? std::ceil(source) : std::floor(source);
  }
}

Integers nearestSources(const ResizedAxis& axis) {
  Integers sources = Integers::filled({axis.to});
  for (int64_t i = 0; i < axis.to; ++i) {
    const float source = axis.sourceOf(i);
    sources[i] = axis.isOutside(source) ? -1 : clampedIndex(nearestPlace(axis, source), axis.from);
  }
  return sources;
}

/// The places that each result draws on, and their weights: `width` of them per result.
struct Filter {
  int64_t width;
  Integers places;
  Reals weights;
};

Filter interpolationFilter(const ResizedAxis& axis) {
  const ResizeParams& params = axis.params;
  const bool cubic = params.mode == ResizeParams::Mode::Cubic;
  const double narrowing = params.antialias ? std::min(axis.scale, 1.0F) : 1;
  const auto reach = static_cast<int64_t>(std::min(std::ceil((cubic ? 2 : 1) / narrowing), 0x1p40));
  Filter filter{2 * reach, Integers::filled({axis.to, 2 * reach}), Reals::filled({axis.to, 2 * reach})};
  for (int64_t i = 0; i < axis.to; ++i) {
    const double source = axis.sourceOf(i), first = std::floor(source) - static_cast<double>(reach - 1);
    const std::span weights(filter.weights.data() + i * filter.width, filter.width);
    double sum = 0;
    for (int64_t tap = 0; tap < filter.width; ++tap) {
      const double place = first + static_cast<double>(tap), distance = std::abs(place - source) * narrowing;
      filter.places[i * filter.width + tap] = clampedIndex(place, axis.from);
      if (params.excludeOutside && (place < 0 || place >= static_cast<double>(axis.from))) continue;
      sum += weights[tap] = cubic ? cubicWeight(distance, params.cubicCoefficient) : std::max(1 - distance, 0.0);
    }
    for (double& weight : weights) weight = sum != 0 ? weight / sum : 0;
  }
  return filter;
}

Reals interpolate(const Reals& x, int64_t axis, const ResizedAxis& resized) {
  Reals result = Reals::filled(withDim(x.shape(), axis, resized.to));
  if (result.size() == 0) return result;
  const Filter filter = interpolationFilter(resized);
  const Lanes lanes(x.shape(), axis);
  double* to = result.data();
  for (int64_t block = 0; block < lanes.outer; ++block) {
    for (int64_t i = 0; i < resized.to; ++i, to += lanes.inner) {
      for (int64_t tap = i * filter.width; tap < (i + 1) * filter.width; ++tap) {
        const double weight = filter.weights[tap];
        const double* from = x.data() + (block * lanes.length + filter.places[tap]) * lanes.inner;
        for (int64_t j = 0; j < lanes.inner && weight != 0; ++j) to[j] += weight * from[j];
      }
    }
  }
  return result;
}

/// Puts the extrapolation value where a crop reaches outside the input.
Tensor extrapolate(const Tensor& x, int64_t axis, const ResizedAxis& resized) {
  const Integers sources = Integers::filled({resized.to});
  for (int64_t i = 0; i < resized.to; ++i) sources[i] = resized.isOutside(resized.sourceOf(i)) ? -1 : i;
  return takeAlong(x, axis, sources, Tensor::scalar(x.type(), resized.params.extrapolation));
}

Tensor interpolated(const Tensor& x, const ResizeParams& params) {
  Reals values(x);
  for (int64_t axis = x.rank(); axis-- > 0;) {
    const ResizedAxis resized(params, x.shape(), axis);
    if (!resized.isUnchanged()) values = interpolate(values, axis, resized);
  }
  if (isInteger(x.type())) {
    const double low = lowestValue(x.type()), high = highestValue(x.type());
    for (double& value : values) value = std::clamp(std::nearbyint(value), low, high);
  }
  Tensor result = values.to(x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const ResizedAxis resized(params, x.shape(), axis);
    if (resized.crops()) result = extrapolate(result, axis, resized);
  }
  return result;
}

void resize(Call& call) {
  const auto params = call.params<ResizeParams>();
  const Tensor& x = call.input(0);
  require((params.sizes.empty() ? std::ssize(params.scales) : std::ssize(params.sizes)) == x.rank(),
          "the scales or sizes do not fit the shape ", x.shape());
  if (params.mode != ResizeParams::Mode::Nearest) return call.give(interpolated(x, params));
  Tensor result = x;
  for (int64_t axis = x.rank(); axis-- > 0;) {
    const ResizedAxis resized(params, x.shape(), axis);
    if (resized.isUnchanged()) continue;
    const Tensor fill = resized.crops() ? Tensor::scalar(x.type(), params.extrapolation) : Tensor();
    result = takeAlong(result, axis, nearestSources(resized), fill);
  }
  call.give(result);
}

}  // namespace

void addResizeKernels(KernelTable& table) { table.add({Op::Resize, Op::Upsample}, resize); }

}  // namespace onnxfold::reference
