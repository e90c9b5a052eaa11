#include <algorithm>
#include <cmath>

#include "core/ops/vision_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/interpolation.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"
#include "runtime/reference/sliding.h"

/// Operators that read images at places that an input gives.
namespace onnxfold::reference {
namespace {

/// The weighted pixels that make up an image's value at one place, built axis by axis.
class Stencil {
 public:
  explicit Stencil(const GridParams& params) : params_(params) {}

  void reset() { points_.assign(1, {0, 1}); }
  void addAxis(double place, int64_t size) {
    std::swap(points_, earlier_);
    points_.clear();
    // Each axis multiplies their number.
    constexpr size_t kMaxPoints = 1 << 12;
    if (earlier_.size() > kMaxPoints) unsupported("it interpolates over too many axes");
    const bool nearest = params_.mode == GridParams::Mode::Nearest, cubic = params_.mode == GridParams::Mode::Cubic;
    const double first = nearest ? std::nearbyint(place) : std::floor(place) - (cubic ? 1 : 0);
    for (int tap = 0; tap < (nearest ? 1 : cubic ? 4 : 2); ++tap) {
      const int64_t index = pixelAt(first + tap, size);
      if (index < 0) continue;
      const double distance = std::abs(first + tap - place), weight = nearest ? 1
                                                                      : cubic ? cubicWeight(distance, -0.75)
                                                                              : 1 - distance;
      for (const Point& point : earlier_) points_.push_back({point.pixel * size + index, point.weight * weight});
    }
  }

  double sum(const double* plane) const {
    double result = 0;
    for (const Point& point : points_) result += point.weight * plane[point.pixel];
    return result;
  }
  double largestTerm(const double* plane) const {
    double result = points_.empty() ? 0 : -HUGE_VAL;
    for (const Point& point : points_) result = std::max(result, point.weight * plane[point.pixel]);
    return result;
  }

 private:
  struct Point {
    int64_t pixel;
    double weight;
  };

  /// Negative where the padding is 0.
  int64_t pixelAt(double index, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    if (size == 0 || (params_.padding == GridParams::Padding::Zeros && !(index >= 0 && index <= last))) return -1;
    if (params_.padding == GridParams::Padding::Reflection && size > 1) {
      const double margin = params_.alignCorners ? 0 : 0.5, span = last + 2 * margin;
      index = span - std::abs(std::fmod(std::abs(index + margin), 2 * span) - span) - margin;
    }
    return clampedIndex(index, size);
  }

  GridParams params_;
  std::vector<Point> points_, earlier_;
};

void gridSample(Call& call) {
  const auto params = call.params<GridParams>();
  const Tensor &x = call.input(0), &grid = call.inputOfRank(1, x.rank());
  const Shape image = subShape(x.shape(), 2), places = subShape(grid.shape(), 1, grid.rank() - 1);
  const int64_t rank = std::ssize(image), channels = x.dim(1);
  require(grid.dim(0) == x.dim(0) && grid.dim(-1) == rank, "the grid ", grid.shape(), " does not fit the input ",
          x.shape());
  const Reals values(x), coordinates(grid), result = Reals::filled(joined({x.dim(0), channels}, places));
  const int64_t plane = elementCount(image), count = elementCount(places);
  Stencil stencil(params);
  Lanes(result.shape(), 1).forEach([&](int64_t start, int64_t place) {
    stencil.reset();
    for (int64_t axis = 0; axis < rank; ++axis) {
      const float unit = static_cast<float>(coordinates[(place + 1) * rank - 1 - axis]) + 1,
                  size = static_cast<float>(image[axis]);
      stencil.addAxis(params.alignCorners ? unit / 2 * (size - 1) : (unit * size - 1) / 2, image[axis]);
    }
    const double* planes = values.data() + place / count * channels * plane;
    for (int64_t c = 0; c < channels; ++c) result[start + c * count] = stencil.sum(planes + c * plane);
  });
  call.give(result.to(x.type()));
}

/// ONNX's function body fails for a batch of one.
void affineGrid(Call& call) {
  const bool alignsCorners = call.params<GridParams>().alignCorners;
  const Shape sizes = call.inputOfRank(1, 1).toInts();
  require(sizes.size() == 4 || sizes.size() == 5, "size has ", sizes.size(), " entries, but needs 4 or 5");
  const Shape image = subShape(sizes, 2);
  const int64_t rank = std::ssize(image), count = elementCount(image);
  const Tensor& given = call.inputOfShape(0, {sizes[0], rank, rank + 1});
  const Reals theta(given), result = Reals::filled(joined(joined({sizes[0]}, image), {rank}));
  Lanes(result.shape(), rank + 1).forEach([&](int64_t start, int64_t place) {
    for (int64_t row = 0; row < rank; ++row) {
      const double* factors = theta.data() + (place / count * rank + row) * (rank + 1);
      double sum = factors[rank];
      for (int64_t i = 0, rest = place % count; i < rank; rest /= image[rank - 1 - i++]) {
        const auto size = static_cast<double>(image[rank - 1 - i]),
                   at = static_cast<double>(rest % image[rank - 1 - i]);
        sum += factors[i] * ((alignsCorners ? 2 * at / std::max(size - 1, 1.0) : (2 * at + 1) / size) - 1);
      }
      result[start + row] = sum;
    }
  });
  call.give(result.to(given.type()));
}

/// What DeformConv's taps read: [batch, channels, taps, positions].
Tensor deformedColumns(const Call& call, const DeformConvParams& params, const Sliding& sliding) {
  const Tensor& x = call.input(0);
  const Window& window = sliding.window;
  const int64_t batch = x.dim(0), rank = x.rank() - 2, taps = elementCount(window.kernel),
                total = elementCount(sliding.positions);
  const int64_t channels = x.dim(1) / params.offsetGroups, plane = elementCount(sliding.image);
  const Shape maskShape = joined({batch, checkedMul(params.offsetGroups, taps)}, sliding.positions);
  const Reals values(x), shifts(call.inputOfShape(2, withDim(maskShape, 1, checkedMul(maskShape[1], rank))));
  const Reals mask = call.has(4) ? Reals(call.inputOfShape(4, maskShape)) : Reals::filled(maskShape, 1);
  Reals columns = Reals::filled({batch, x.dim(1), taps, total});
  Stencil stencil({});
  Ints tap(rank), position(rank);
  for (int64_t row = 0; row * total < mask.size(); ++row, nextIndex(tap, window.kernel)) {
    const int64_t firstChannel = row / taps * channels;
    double* column = columns.data() + (firstChannel * taps + row % taps) * total;
    for (int64_t p = 0; p < total; ++p, nextIndex(position, sliding.positions)) {
      stencil.reset();
      for (int64_t axis = 0; axis < rank; ++axis) {
        const int64_t place =
            position[axis] * window.strides[axis] - window.padsBegin[axis] + tap[axis] * window.dilations[axis];
        stencil.addAxis(static_cast<double>(place) + shifts[(row * rank + axis) * total + p], sliding.image[axis]);
      }
      for (int64_t c = 0; c < channels; ++c)
        column[c * taps * total + p] = mask[row * total + p] * stencil.sum(values.data() + (firstChannel + c) * plane);
    }
  }
  return columns.release();
}

void deformConv(Call& call) {
  const auto params = call.params<DeformConvParams>();
  const Tensor &x = call.input(0), &w = call.input(1);
  require(params.offsetGroups > 0 && x.dim(1) % params.offsetGroups == 0, "offset_group does not divide the channels");
  const Sliding sliding = Sliding::over(subShape(x.shape(), 2), params.window);
  const Tensor columns = deformedColumns(call, params, sliding);
  const Shape filters = {w.dim(0), w.dim(1), columns.dim(2), 1};
  const Tensor sums = convolve(columns, w.reshaped(filters), call.datum(3).tensor,
                               {Window::ofKernel(subShape(filters, 2)), params.group});
  call.give(castTo(sums, x.type()).reshaped(joined({x.dim(0), w.dim(0)}, sliding.positions)));
}

/// How RoiAlign divides one side of a region into bins, and each bin into samples.
struct RegionSide {
  RegionSide(double from, double to, int64_t bins, int64_t imageSize, const RoiParams& params) : size(imageSize) {
    const float shift = params.halfPixel ? 0.5F : 0;
    start = static_cast<float>(from) * params.spatialScale - shift;
    const float length = static_cast<float>(to) * params.spatialScale - shift - start;
    binLength = (params.halfPixel ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
    const double wanted = params.samples > 0 ? static_cast<double>(params.samples) : std::ceil(binLength);
    if (!(wanted <= kMaxSamples)) unsupported("a bin needs more than ", kMaxSamples, " samples along one side");
    samples = static_cast<int64_t>(std::max(wanted, 0.0));
  }

  /// Up to a pixel outside the image counts as its edge. Anything further out reads nothing.
  void addTo(Stencil& stencil, int64_t bin, int64_t sample) const {
    const float place = start + static_cast<float>(bin) * binLength +
                        (static_cast<float>(sample) + 0.5F) * binLength / static_cast<float>(samples);
    const bool isNear = place >= -1 && place <= static_cast<float>(size) && size > 0;
    stencil.addAxis(isNear ? std::clamp<double>(place, 0, static_cast<double>(size - 1)) : 0, isNear ? size : 0);
  }

  static constexpr double kMaxSamples = 4096;
  float start, binLength;
  int64_t samples, size;
};

void roiAlign(Call& call) {
  const auto params = call.params<RoiParams>();
  const Tensor& x = call.inputOfRank(0, 4);
  const Integers entries(call.inputOfRank(2, 1));
  const Reals values(x), regions(call.inputOfShape(1, {entries.size(), 4}));
  const Reals result = Reals::filled({entries.size(), x.dim(1), params.height, params.width});
  const int64_t plane = checkedMul(x.dim(2), x.dim(3));
  Stencil stencil({.padding = GridParams::Padding::Border});
  const Lanes lanes(result.shape(), 1);
  lanes.forEach([&](int64_t start, int64_t lane) {
    const int64_t region = lane / lanes.inner, bin = lane % lanes.inner;
    const double *box = regions.data() + 4 * region,
                 *planes = values.data() + normalizeIndex(entries[region], x.dim(0)) * lanes.length * plane;
    const RegionSide rows(box[1], box[3], params.height, x.dim(2), params),
        columns(box[0], box[2], params.width, x.dim(3), params);
    const int64_t samples = rows.samples * columns.samples;
    for (int64_t sample = 0; sample < samples; ++sample) {
      stencil.reset();
      rows.addTo(stencil, bin / params.width, sample / columns.samples);
      columns.addTo(stencil, bin % params.width, sample % columns.samples);
      for (int64_t c = 0; c < lanes.length; ++c) {
        double& out = result[start + c * lanes.inner];
        out = params.takesMaximum ? std::max(sample == 0 ? -HUGE_VAL : out, stencil.largestTerm(planes + c * plane))
                                  : out + stencil.sum(planes + c * plane) / static_cast<double>(samples);
      }
    }
  });
  call.give(result.to(x.type()));
}

/// The pixels, from the first up to the second, in one of MaxRoiPool's bins along one side.
std::pair<int64_t, int64_t> binPixels(double from, double to, float scale, int64_t bin, int64_t bins, int64_t size) {
  const float start = std::round(static_cast<float>(from) * scale), end = std::round(static_cast<float>(to) * scale);
  const float length = std::max(end - start + 1, 1.0F) / static_cast<float>(bins);
  return {clampedIndex(std::floor(static_cast<float>(bin) * length) + start, size + 1),
          clampedIndex(std::ceil(static_cast<float>(bin + 1) * length) + start, size + 1)};
}

void maxRoiPool(Call& call) {
  const auto params = call.params<RoiParams>();
  const Tensor& x = call.inputOfRank(0, 4);
  const int64_t count = call.input(1).dim(0), height = x.dim(2), width = x.dim(3);
  const Reals values(x), regions(call.inputOfShape(1, {count, 5})),
      result = Reals::filled({count, x.dim(1), params.height, params.width});
  const Lanes lanes(result.shape(), 1);
  lanes.forEach([&](int64_t start, int64_t lane) {
    const int64_t bin = lane % lanes.inner;
    const double* box = regions.data() + 5 * (lane / lanes.inner);
    require(box[0] >= 0 && box[0] < static_cast<double>(x.dim(0)), "the batch index ", box[0], " is out of range");
    const auto [top, bottom] =
        binPixels(box[2], box[4], params.spatialScale, bin / params.width, params.height, height);
    const auto [left, right] = binPixels(box[1], box[3], params.spatialScale, bin % params.width, params.width, width);
    for (int64_t c = 0; c < lanes.length && top < bottom && left < right; ++c) {
      const double* plane = values.data() + (static_cast<int64_t>(box[0]) * lanes.length + c) * height * width;
      double best = -HUGE_VAL;
      for (int64_t y = top; y < bottom; ++y)
        best = std::max(best, *std::max_element(plane + y * width + left, plane + y * width + right));
      result[start + c * lanes.inner] = best;
    }
  });
  call.give(result.to(x.type()));
}

}  // namespace

void addSamplingKernels(KernelTable& table) {
  table.add({Op::AffineGrid}, affineGrid);
  table.add({Op::GridSample}, gridSample);
  table.add({Op::DeformConv}, deformConv);
  table.add({Op::RoiAlign}, roiAlign);
  table.add({Op::MaxRoiPool}, maxRoiPool);
}

}  // namespace onnxfold::reference
