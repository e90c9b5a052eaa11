#include <algorithm>
#include <cmath>

#include "core/base/checked.h"
#include "core/ops/permutation.h"
#include "core/ops/vision_params.h"
#include "passes/lower/decompositions.h"
#include "runtime/reference/reference.h"

namespace onnxfold::lower {
namespace {

using enum Op;

/// One pixel along one axis that a sample reads.
struct Tap {
  Term place, weight;
};

/// Folds a coordinate back into [low, high], as mirrors at both ends would.
Term mirrored(const Term& x, const Term& low, const Term& high) {
  const Term period = binary(Max, (high - low) * 2, 1e-6), distance = (x - low).apply(Abs);
  const Term rest = distance - (distance / period).apply(Floor) * period;
  return low + binary(Min, rest, period - rest);
}

/// Keys' kernel with a = -0.75, within one pixel and beyond it.
std::vector<Term> cubicWeights(const Term& fraction) {
  const auto near = [](const Term& d) { return (d * 1.25 - 2.25) * d * d + 1; };
  const auto far = [](const Term& d) { return ((d * -0.75 + 3.75) * d - 6) * d + 3; };
  return {far(fraction + 1), near(fraction), near(1 - fraction), far(2 - fraction)};
}

std::vector<Tap> tapsAlong(const GridParams& params, const Term& coordinate, const Term& size) {
  using enum GridParams::Padding;
  using enum GridParams::Mode;
  const Term last = size - 1;
  const auto inside = [&](const Term& x) {
    const double margin = params.alignCorners ? 0 : 0.5;
    return binary(Min, (params.padding == Reflection ? mirrored(x, x.like(-margin), last + margin) : x).apply(Relu),
                  last);
  };
  Term x = params.alignCorners ? (coordinate + 1) / 2 * last : ((coordinate + 1) * size - 1) / 2;
  if (params.padding != Zeros && params.mode != Cubic) x = inside(x);
  const Term first = x.apply(params.mode == Nearest ? Round : Floor), fraction = x - first;
  const std::vector<Term> weights = params.mode == Cubic    ? cubicWeights(fraction)
                                    : params.mode == Linear ? std::vector{1 - fraction, fraction}
                                                            : std::vector{x.like(1)};
  std::vector<Tap> taps;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Term place = first + (static_cast<double>(i) - (params.mode == Cubic ? 1 : 0));
    const Term isInside = binary(And, less(-0.5, place), less(place, last + 0.5));
    taps.push_back({where(less(-0.5, inside(place)), inside(place) + 0.5, 0).cast(ElementType::Int32),
                    params.padding == Zeros ? weights[i] * isInside.cast(x.type()) : weights[i]});
  }
  return taps;
}

/// With the channels last, each tap is one Gather of whole pixels.
Results gridSample(Formula& f) {
  const auto params = f.params<GridParams>();
  const ElementType type = f[0].type() == ElementType::Double ? f[0].type() : ElementType::Float;
  const Term image = f[0].move(1, -1).cast(type), grid = f[1].cast(type);
  const int64_t rank = image.rank();
  std::vector<Tap> taps = {{grid.positions(0).cast(ElementType::Int32), grid.like(1)}};
  for (int64_t axis = 1; axis < rank - 1; ++axis) {
    const Term size = image.size(axis).squeeze({0}), coordinate = grid.slice(-1, rank - 2 - axis, rank - 1 - axis);
    std::vector<Tap> finer;
    for (const Tap& own : tapsAlong(params, coordinate, size.cast(type))) {
      for (const Tap& outer : taps)
        finer.push_back({outer.place * size.cast(ElementType::Int32) + own.place, outer.weight * own.weight});
    }
    taps = std::move(finer);
  }
  const Term pixels = image.reshape({image.count(0, rank - 1), image.size(-1)});
  const auto read = [&](const Tap& tap) { return pixels.gather(0, tap.place.squeeze({-1})) * tap.weight; };
  Term sum = read(taps[0]);
  for (size_t i = 1; i < taps.size(); ++i) sum = sum + read(taps[i]);
  return sum.cast(f[0].type()).move(-1, 1);
}

/// What the Resize makes of each row of the probe, along one of its axes.
std::vector<float> resizedRows(Formula& f, const Tensor& probe, int64_t axis, int64_t to) {
  auto params = f.params<ResizeParams>();
  if (!params.scales.empty() && static_cast<int64_t>(params.scales[axis] * static_cast<float>(probe.dim(1))) != to)
    unsupported("its keep_aspect_ratio_policy rounds a size up");
  params.sizes = params.scales.empty() ? Dims{probe.dim(0), to} : Dims();
  params.scales = params.scales.empty() ? Floats() : Floats{1, params.scales[axis]};
  NodeDraft draft{f.node().op(), f.node().opset(), {f.of(probe)}};
  params.write(draft);
  const Node& resize = f.addNode(std::move(draft));
  std::vector<Datum> inputs;
  for (const Value* input : resize.inputs()) inputs.push_back(input != nullptr ? Datum(*input->constant()) : Datum());
  return evaluateNode(resize, inputs, nullptr)[0].tensor.toFloats();
}

/// A Resize works on one axis after the other. What it makes of an identity matrix are the weights of its taps.
Term blendAlong(Formula& f, const Term& x, int64_t axis, int64_t to) {
  constexpr int64_t kMaxSize = 4096;
  const int64_t from = x.staticSize(axis);
  if (std::max(from, to) > kMaxSize || !isFloating(x.type())) unsupported("it has too many pixels, or integer ones");
  std::vector<float> identity(from * from);
  for (int64_t i = 0; i < from; ++i) identity[i * from + i] = 1;
  const std::vector<float> matrix = resizedRows(f, Tensor::of({from, from}, identity), axis, to);
  std::vector<Ints> places(1, Ints(to));
  std::vector<std::vector<double>> weights(1, std::vector<double>(to));
  for (int64_t pixel = 0; pixel < to; ++pixel) {
    size_t tap = 0;
    for (int64_t source = 0; source < from; ++source) {
      if (matrix[source * to + pixel] == 0) continue;
      if (tap == places.size()) {
        places.push_back(places.back());
        weights.emplace_back(to);
      }
      for (size_t later = tap; later < places.size(); ++later) places[later][pixel] = source;
      weights[tap++][pixel] = matrix[source * to + pixel];
    }
  }
  Ints shape(x.rank() - axis, 1);
  shape[0] = to;
  const auto read = [&](size_t tap) {
    return x.gather(axis, f.ints(places[tap])) * f.of(Tensor::ofDoubles(x.type(), shape, weights[tap]));
  };
  Term sum = read(0);
  for (size_t tap = 1; tap < places.size(); ++tap) sum = sum + read(tap);
  return sum;
}

Results resizeByAxes(Formula& f) {
  const auto params = f.params<ResizeParams>();
  if (!params.roi.empty()) unsupported("it crops");
  Term x = f[0];
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (params.scales.empty() ? params.sizes[axis] == x.shape()[axis] : params.scales[axis] == 1) continue;
    const int64_t from = x.staticSize(axis), to = f.result().staticSize(axis);
    if (params.mode != ResizeParams::Mode::Nearest) {
      x = blendAlong(f, x, axis, to);
      continue;
    }
    if (std::max(from, to) > (1 << 24)) unsupported("it has too many pixels");
    const std::vector<float> picks =
        resizedRows(f, Tensor::ofInts(ElementType::Float, {1, from}, identityPerm(from)), axis, to);
    x = x.gather(axis, f.ints({picks.begin(), picks.end()}));
  }
  return x;
}

/// Before opset 18 the scales or the sizes cover all axes.
Results resizeAllAxes(Formula& f) {
  Attributes attributes = f.node().attributes();
  const Ints axes = attributes.getInts("axes");
  if (axes.empty() || (f.has(1) && f[1]->facts().dim(0) != Dim(0)) ||
      attributes.getString("keep_aspect_ratio_policy", "stretch") != "stretch")
    return {};
  attributes.erase("axes");
  const int64_t rank = f[0].rank();
  Ints picks = identityPerm(rank);
  for (size_t i = 0; i < axes.size(); ++i) picks[f[0].axis(axes[i])] = rank + static_cast<int64_t>(i);
  const Term others = f.has(3) ? f[0].sizes(0, rank) : f.of(Tensor::filled(ElementType::Float, {rank}, 1));
  const Term all = f.concat({others, f[f.has(3) ? 3 : 2]}, 0).gather(0, f.ints(picks));
  return f.with(Resize, f.has(3) ? Operands{f[0], nullptr, nullptr, all} : Operands{f[0], nullptr, all}, attributes);
}

/// Combines one strided Slice for each tap, axis by axis.
Results poolByTaps(Formula& f) {
  constexpr int64_t kMaxTaps = 256;
  const auto params = f.params<PoolParams>();
  const Term x = f[0];
  const std::optional<Window> window = params.window.withExplicitPads({x.shape().begin() + 2, x.shape().end()});
  if (!window || elementCount(window->kernel) > kMaxTaps || !isFloating(x.type())) return {};
  const bool isMax = f.node().is(MaxPool);
  const auto padded = [&](const Term& image, double fill, bool overhangs) {
    PadParams pad{.begin = Dims(2), .end = Dims(2), .value = Tensor::scalar(x.type(), fill)};
    for (size_t axis = 0; axis < window->rank(); ++axis) {
      pad.begin.emplace_back(overhangs ? 0 : window->padsBegin[axis]);
      pad.end.emplace_back(overhangs ? (window->ceilMode ? window->strides[axis] - 1 : 0) : window->padsEnd[axis]);
    }
    return f(Pad, {image}, pad);
  };
  const auto combine = [&](const Term& image, double fill) {
    Term result = padded(padded(image, fill, false), isMax ? fill : 0, true);
    for (size_t i = 0; i < window->rank(); ++i) {
      const int64_t axis = static_cast<int64_t>(i) + 2, stride = window->strides[i],
                    reach = (f.result().staticSize(axis) - 1) * stride + 1;
      const Term all = result;
      result = all.slice(axis, 0, reach, stride);
      for (int64_t start = window->dilations[i]; start < window->extent(i); start += window->dilations[i])
        result = binary(isMax ? Max : Add, result, all.slice(axis, start, start + reach, stride));
    }
    return result;
  };
  if (isMax) return combine(x, -INFINITY);
  if (f.node().is(LpPool)) return binary(Pow, combine(binary(Pow, x.apply(Abs), params.p), 0), 1 / params.p);
  const Term ones = f(Expand, {x.like(1), f.concat({f.ints({1, 1}), x.sizes(2, x.rank())}, 0)});
  return combine(x, 0) / combine(ones, params.countIncludePad ? 1 : 0);
}

Results affineGrid(Formula& f) {
  const bool alignsCorners = f.params<GridParams>().alignCorners;
  const Term theta = f[0];
  const int64_t axes = theta.staticSize(1);
  const auto column = [&](int64_t index) {
    return theta.at(2, index).unsqueeze(axes == 2 ? Ints{1, 2} : Ints{1, 2, 3});
  };
  Term grid = column(axes);
  // The coordinates are x, y and z, which is the reverse of the axes' order.
  for (int64_t i = 0; i < axes; ++i) {
    const Term count = f[1].at(0, axes + 1 - i), size = count.cast(theta.type());
    const Term places = f(Range, {f.integer(0), count, f.integer(1)}).cast(theta.type());
    const Ints after = identityPerm(i + 2);
    const Term coordinates = (alignsCorners ? places * 2 / binary(Max, size - 1, 1) : (places * 2 + 1) / size) - 1;
    grid = grid + coordinates.unsqueeze({after.begin() + 1, after.end()}) * column(i);
  }
  return grid;
}

/// Samples the image for each tap of the kernel. With those samples as channels, a 1x1 Conv is left.
Results deformableConv(Formula& f) {
  const auto params = f.params<DeformConvParams>();
  const Term x = f[0], offsets = f[2];
  if (x.rank() != 4) return {};
  const Window& window = params.window;
  const Term images = x.size(0) * static_cast<double>(params.offsetGroups), rows = offsets.size(2),
             columns = offsets.size(3);
  const int64_t taps = elementCount(window.kernel);
  const Term moves = offsets.reshape({images, f.ints({taps, 2}), rows, columns});
  std::vector<Term> coordinates;
  for (const int64_t axis : {1, 0}) {
    std::vector<double> reach(taps);
    for (int64_t tap = 0; tap < taps; ++tap)
      reach[tap] =
          static_cast<double>((axis == 0 ? tap / window.kernel[1] : tap % window.kernel[1]) * window.dilations[axis] -
                              window.padsBegin[axis]);
    const Term starts = offsets.positions(axis + 2).cast(x.type()) * static_cast<double>(window.strides[axis]);
    const Term places = moves.at(2, axis) + (f.of(Tensor::ofDoubles(x.type(), {taps, 1, 1}, reach)) + starts);
    const Term normalized = (places * 2 + 1) / x.size(axis + 2).cast(x.type()) - 1;
    coordinates.push_back(normalized.reshape({images, f.ints({taps}), rows * columns, f.ints({1})}));
  }
  const Term grouped = x.reshape({images, x.size(1) / static_cast<double>(params.offsetGroups), x.sizes(2, 4)});
  Term samples = f(GridSample, {grouped, f.concat(coordinates, 3)});
  if (f.has(4)) samples = samples * f[4].reshape({images, f.ints({1, taps}), rows * columns});
  const Term weights = f[1].reshape({f[1].size(0), f[1].count(1, 4), f.ints({1, 1})});
  return f(Conv,
           {samples.reshape({x.size(0), x.size(1) * static_cast<double>(taps), rows, columns}), weights,
            f.node().inputIf(3)},
           ConvParams{.window = Window::ofKernel({1, 1}), .group = params.group, .listsKernel = true});
}

/// Each row of a block goes to its own place of the window, which a ConvTranspose with one 1 per filter does.
Results columnsToImage(Formula& f) {
  const Window window = f.params<Col2ImParams>().window;
  const int64_t taps = elementCount(window.kernel);
  ConvTransposeParams params{.window = window, .listsKernel = true};
  Ints blocks, kernel = {taps, 1};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t size = f.result().staticSize(static_cast<int64_t>(axis) + 2);
    blocks.push_back(window.outputSize(axis, size).value());
    params.outputPadding.push_back((size + window.padsBegin[axis] + window.padsEnd[axis] - window.extent(axis)) %
                                   window.strides[axis]);
    kernel.push_back(window.kernel[axis]);
  }
  if (!isFloating(f[0].type())) return {};
  const Term channels = f[0].size(1) / static_cast<double>(taps),
             places = f(Range, {f.integer(0), f.integer(taps), f.integer(1)});
  const Term filters = equal(places.unsqueeze({1}), places).cast(f[0].type()).reshapeTo(kernel);
  const Term images =
      f(ConvTranspose, {f[0].reshape({f[0].size(0) * channels, f.ints({taps}), f.ints(blocks)}), filters}, params);
  return images.reshape({f[0].size(0), channels, images.sizes(2, images.rank())});
}

}  // namespace

void addSampling(Decompositions& table) {
  table.add({DeformConv}, deformableConv);
  table.add({AffineGrid}, affineGrid);
  table.add({Col2Im}, columnsToImage);
  table.add({GridSample}, gridSample);
  table.add({Resize}, resizeAllAxes);
  table.add({Resize, Upsample}, resizeByAxes);
  table.add({MaxPool, AveragePool, LpPool}, poolByTaps);
}

}  // namespace onnxfold::lower
