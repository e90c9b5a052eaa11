#include <algorithm>

#include "core/ops/vision_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"
#include "runtime/reference/sliding.h"

/// A convolution is a matrix product with the pixels under the taps; a transposed one sends the product back to them.
namespace onnxfold::reference {
namespace {

/// Fills one row for each channel and tap with the block's pixels.
void gatherColumns(const Taps& taps, const double* planes, int64_t channels, int64_t planeSize, double* columns) {
  const std::span pixels(taps.pixels(), taps.perWindow() * taps.count());
  for (int64_t c = 0; c < channels; ++c, planes += planeSize) {
    for (const int64_t pixel : pixels) *columns++ = pixel >= 0 ? planes[pixel] : 0;
  }
}

void scatterColumns(const Taps& taps, const double* columns, int64_t channels, int64_t planeSize, double* planes) {
  const std::span pixels(taps.pixels(), taps.perWindow() * taps.count());
  for (int64_t c = 0; c < channels; ++c, planes += planeSize) {
    for (const int64_t pixel : pixels) {
      if (pixel >= 0) planes[pixel] += *columns;
      ++columns;
    }
  }
}

/// The block's part of each of `rows` rows of `total` positions, packed.
void copyBlock(const Taps& taps, const double* from, int64_t rows, int64_t total, double* to) {
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(from + row * total + taps.first(), taps.count(), to + row * taps.count());
}

Reals startFromBias(const Shape& shape, const Tensor& bias) {
  if (!bias) return Reals::filled(shape);
  require(bias.size() == shape[1], "the bias ", bias.shape(), " does not fit ", shape[1], " channels");
  return Reals(expand(alongAxis(bias, shape, 1), shape));
}

void checkWeights(const Tensor& x, const Tensor& weights, const Window& window, int64_t group, bool transposed) {
  requireMinimumRank(x, 3);
  require(weights.rank() == x.rank() && subShape(weights.shape(), 2) == window.kernel && group > 0 &&
              weights.dim(0) % group == 0 &&
              x.dim(1) == (transposed ? weights.dim(0) : checkedMul(weights.dim(1), group)),
          "the weights ", weights.shape(), " do not fit the input ", x.shape(), " with ", group, " groups");
}

void conv(Call& call) {
  const auto params = call.params<ConvParams>();
  const Tensor& x = call.input(0);
  requireSameType(x, call.input(1));
  Tensor sums = convolve(x, call.input(1), call.datum(2).tensor, params);
  if (call.has(3)) sums = arithmetic(Op::Add, sums, castTo(call.inputOfShape(3, sums.shape()), sums.type()));
  call.give(activate(params.activation, sums, x.type()));
}

void convTranspose(Call& call) {
  const auto params = call.params<ConvTransposeParams>();
  const Tensor &x = call.input(0), &w = call.input(1);
  checkWeights(x, w, params.window, params.group, true);
  const Sliding sliding =
      Sliding::transposed(subShape(x.shape(), 2), params.window, params.outputPadding, params.outputShape);
  const int64_t groups = params.group, inputs = x.dim(1) / groups, outputs = w.dim(1);
  const Reals result =
      startFromBias(joined({x.dim(0), checkedMul(groups, outputs)}, sliding.image), call.datum(2).tensor);
  if (result.size() == 0 || x.size() == 0) return call.give(result.to(x.type()));

  Taps taps(sliding, outputs);
  const int64_t rows = outputs * taps.perWindow(), total = elementCount(sliding.positions),
                plane = elementCount(sliding.image);
  const Reals images(x), weights(transposedIf(true, w.reshaped({groups, inputs, rows})));
  const Reals block = Reals::filled({inputs, taps.capacity()}), columns = Reals::filled({rows, taps.capacity()});
  while (taps.next()) {
    for (int64_t part = 0; part < x.dim(0) * groups; ++part) {
      copyBlock(taps, images.data() + part * inputs * total, inputs, total, block.data());
      std::fill(columns.begin(), columns.end(), 0);
      multiplyAdd(weights.data() + part % groups * rows * inputs, block.data(), columns.data(), rows, inputs,
                  taps.count(), taps.count());
      scatterColumns(taps, columns.data(), outputs, plane, result.data() + part * outputs * plane);
    }
  }
  call.give(result.to(x.type()));
}

void col2Im(Call& call) {
  const Tensor& x = call.inputOfRank(0, 3);
  const Sliding sliding = Sliding::over(call.inputOfRank(1, 1).toInts(), call.params<Col2ImParams>().window);
  Taps taps(sliding, 1);
  const int64_t rows = taps.perWindow(), total = x.dim(2), plane = elementCount(sliding.image);
  require(x.dim(1) % rows == 0 && total == elementCount(sliding.positions), "the input ", x.shape(),
          " does not fit the blocks");
  const Reals result = Reals::filled(joined({x.dim(0), x.dim(1) / rows}, sliding.image));
  const Reals blocks(x), columns = Reals::filled({rows, taps.capacity()});
  while (result.size() > 0 && taps.next()) {
    for (int64_t part = 0; part * plane < result.size(); ++part) {
      copyBlock(taps, blocks.data() + part * rows * total, rows, total, columns.data());
      scatterColumns(taps, columns.data(), 1, plane, result.data() + part * plane);
    }
  }
  call.give(result.to(x.type()));
}

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& weights, const Tensor& bias, const ConvParams& params) {
  checkWeights(x, weights, params.window, params.group, false);
  const Sliding sliding = Sliding::over(subShape(x.shape(), 2), params.window);
  for (size_t axis = 0; axis < sliding.image.size(); ++axis) {
    require(sliding.positions[axis] > 0 || sliding.image[axis] == 0, "the weights ", weights.shape(),
            " are larger than the padded input ", x.shape());
  }
  Reals result = startFromBias(joined({x.dim(0), weights.dim(0)}, sliding.positions), bias);
  if (result.size() == 0) return result.release();

  const int64_t groups = params.group, inputs = weights.dim(1), outputs = weights.dim(0) / groups;
  Taps taps(sliding, inputs);
  const int64_t depth = inputs * taps.perWindow(), total = elementCount(sliding.positions),
                plane = elementCount(sliding.image);
  const Reals images(x), filters(weights), columns = Reals::filled({depth, taps.capacity()});
  while (taps.next()) {
    for (int64_t part = 0; part < x.dim(0) * groups; ++part) {
      gatherColumns(taps, images.data() + part * inputs * plane, inputs, plane, columns.data());
      multiplyAdd(filters.data() + part % groups * outputs * depth, columns.data(),
                  result.data() + part * outputs * total + taps.first(), outputs, depth, taps.count(), total);
    }
  }
  return result.release();
}

void addConvolutionKernels(KernelTable& table) {
  table.add({Op::Conv, Op::FusedConv}, conv);
  table.add({Op::ConvTranspose}, convTranspose);
  table.add({Op::Col2Im}, col2Im);
}

}  // namespace onnxfold::reference
