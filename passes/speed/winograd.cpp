// Winograd's F(m x m, 3 x 3) convolution, for runtimes that have no such kernel: tiles of the image and the weights go
// to a basis in which the convolution is a product of matrices, with a quarter to a half of the multiplications.
#include <numeric>

#include "core/base/checked.h"
#include "core/tensor/transform.h"
#include "passes/match/permutation.h"
#include "passes/speed/weighted_layer.h"

namespace onnxfold::speed {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// Along one axis. They evaluate at 0, 1, -1 and infinity, and for the larger tile also at 2 and -2.
struct Transforms {
  Matrix input, weight, output;
};

Transforms transformsFor(int64_t tile) {
  if (tile == 2) {
    return {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
            {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
            {{1, 1, 1, 0}, {0, 1, -1, -1}}};
  }
  constexpr double kSixth = 1.0 / 6;
  return {{{4, 0, -5, 0, 1, 0},
           {0, -4, -4, 1, 1, 0},
           {0, 4, -4, -1, 1, 0},
           {0, -2, -1, 2, 1, 0},
           {0, 2, -1, -2, 1, 0},
           {0, 4, 0, -5, 0, 1}},
          {{0.25, 0, 0},
           {-kSixth, -kSixth, -kSixth},
           {-kSixth, kSixth, -kSixth},
           {kSixth / 4, kSixth / 2, kSixth},
           {kSixth / 4, -kSixth / 2, kSixth},
           {0, 0, 1}},
          {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}};
}

/// Applies the matrix along both axes of the tiles, which the last axis but one of `tiles` holds in row-major order.
const Value& addTransform(Patch& patch, const Matrix& matrix, const Value& tiles) {
  const int64_t rows = std::ssize(matrix), columns = std::ssize(matrix[0]);
  std::vector<double> both;
  for (int64_t i = 0; i < rows * rows; ++i) {
    for (int64_t j = 0; j < columns * columns; ++j)
      both.push_back(matrix[i / rows][j / columns] * matrix[i % rows][j % columns]);
  }
  return patch.add(
      Op::MatMul,
      {&patch.constant(Tensor::ofDoubles(ElementType::Float, {rows * rows, columns * columns}, both)), &tiles});
}

/// Takes pixels from axis 1. Their indices are the sums of two small tables, which the runtime adds up once.
const Value& addPick(Patch& patch, const Value& pixels, const Ints& rows, const Shape& rowShape, const Ints& columns,
                     const Shape& columnShape) {
  const Value& indices =
      patch.add(Op::Add, {&patch.constant(Tensor::ofInts(ElementType::Int32, rowShape, rows)),
                          &patch.constant(Tensor::ofInts(ElementType::Int32, columnShape, columns))});
  return patch.add(Op::Gather, {&pixels, &indices}, AxisParams{1});
}

struct Tiling {
  int64_t span() const { return tile + 2; }
  int64_t down() const { return ceilDiv(height, tile); }
  int64_t across() const { return ceilDiv(width, tile); }
  int64_t count() const { return down() * across(); }

  /// These three are of the output.
  int64_t tile, height, width;
};

/// From [batch, channels, height, width] to [batch, place in the tile, tile * channel].
const Value& addTiles(Patch& patch, const Value& image, const Window& window, const Tiling& tiling, int64_t channels) {
  const int64_t tile = tiling.tile, span = tiling.span(), rows = tiling.down() * tile + 2,
                columns = tiling.across() * tile + 2;
  const PadParams pad{.begin = {0, window.padsBegin[0], window.padsBegin[1], 0},
                      .end = {0, rows - window.padsBegin[0] - (*image.shape())[2],
                              columns - window.padsBegin[1] - (*image.shape())[3], 0},
                      .value = Tensor::scalar(ElementType::Float, 0)};
  const Value& padded = patch.add(Op::Pad, {&addTranspose(patch, image, {0, 2, 3, 1})}, pad);
  const auto offsets = [&](int64_t tiles, int64_t stride) {
    Ints all(span * tiles);
    for (int64_t i = 0; i < span * tiles; ++i) all[i] = (i % tiles * tile + i / tiles) * stride;
    return all;
  };
  const Value& tiles =
      addPick(patch, addReshape(patch, padded, {0, rows * columns, channels}), offsets(tiling.down(), columns),
              {span, 1, tiling.down(), 1}, offsets(tiling.across(), 1), {span, 1, tiling.across()});
  return addReshape(patch, tiles, {0, span * span, tiling.count() * channels});
}

/// The reverse, as [batch, height, width, channels].
const Value& addImage(Patch& patch, const Value& tiles, const Tiling& tiling, int64_t channels) {
  const int64_t tile = tiling.tile, count = tiling.count();
  Ints rows(tiling.height), columns(tiling.width);
  for (int64_t y = 0; y < tiling.height; ++y) rows[y] = y % tile * tile * count + y / tile * tiling.across();
  for (int64_t x = 0; x < tiling.width; ++x) columns[x] = x % tile * count + x / tile;
  return addPick(patch, addReshape(patch, tiles, {0, tile * tile * count, channels}), rows, {tiling.height, 1}, columns,
                 {tiling.width});
}

/// With few channels the transforms cost more than they save, and with few tiles reading the larger weights does.
std::optional<Tiling> chooseTiling(const WeightedLayer& conv) {
  constexpr int64_t kMinTiles = 36, kMaxPixels = 1 << 20;
  const auto sizes = toNumbers({(*conv.node->output().shape())[2], (*conv.node->output().shape())[3]});
  if (!sizes || elementCount(*sizes) > kMaxPixels) return std::nullopt;
  const int64_t channels = std::min(conv.inputChannels(), conv.outputChannels());
  for (const auto& [tile, minChannels] : {std::pair(4, 64), std::pair(2, 128)}) {
    const Tiling tiling{tile, (*sizes)[0], (*sizes)[1]};
    if (channels >= minChannels && elementCount(*sizes) >= kMinTiles * tile * tile) return tiling;
  }
  return std::nullopt;
}

Outcome convolveByTiles(const Node& node, Patch& patch) {
  // The transforms would leave float16 too few digits.
  const auto conv = patch.options().turnsOn("float16") ? std::nullopt : WeightedLayer::ofConv(&node);
  if (!conv || conv->groups != 1 || !mayRewriteConstant(node.input(1)) ||
      !opsetHas(patch, Op::Add, Feature::NumpyBroadcast))
    return noMatch();
  const Window given = read<ConvParams>(node).window;
  if (given.kernel != Ints{3, 3} || given.strides != Ints{1, 1} || given.dilations != Ints{1, 1}) return noMatch();
  const std::optional<Tiling> tiling = chooseTiling(*conv);
  const auto window =
      tiling ? given.withExplicitPads({(*node.input(0).shape())[2], (*node.input(0).shape())[3]}) : std::nullopt;
  if (!window) return noMatch();
  const Transforms transforms = transformsFor(tiling->tile);
  const int64_t inputs = conv->inputChannels(), outputs = conv->outputChannels(),
                places = tiling->span() * tiling->span();
  // The runtime transforms the weights as it loads the model, so that the file does not grow.
  const Value& taps = patch.constant(transposed(conv->weight(), {2, 3, 1, 0}).reshaped({9, inputs * outputs}));
  const Value& weights = addReshape(patch, addTransform(patch, transforms.weight, taps), {places, inputs, outputs});
  const Value& tiles = addTransform(patch, transforms.input, addTiles(patch, node.input(0), *window, *tiling, inputs));
  const Value& products =
      patch.add(Op::MatMul, {&addReshape(patch, tiles, {0, places, tiling->count(), inputs}), &weights});
  const Value& sums =
      addTransform(patch, transforms.output, addReshape(patch, products, {0, places, tiling->count() * outputs}));
  const Value* image = &addImage(patch, sums, *tiling, outputs);
  if (node.hasInput(2)) image = &patch.add(Op::Add, {image, &node.input(2)});
  return patch.replace(node, addTranspose(patch, *image, {0, 3, 1, 2}));
}

}  // namespace

Pass winogradPass() {
  return {
      .name = "winograd",
      .description = "Writes wide 3x3 Convs of a fixed size as Winograd's matrix products, which lose about a digit.",
      .phase = Phase::Speed,
      .byDefault = false,
      .changesRounding = true,
      .rules = {{"winograd", {Op::Conv}, convolveByTiles}}};
}

}  // namespace onnxfold::speed
