#include "core/base/checked.h"
#include "runtime/cpu/kernels/winograd_kernels.h"
#include "runtime/cpu/ops/conv/conv_method.h"

namespace onnxfold::cpu {
namespace {

int64_t tileCount(const ConvShape& shape, const WinogradKernels& variant) {
  return shape.batch * ceilDiv(shape.y.out, variant.y.outputs) * ceilDiv(shape.x.out, variant.x.outputs);
}

/// A block of tiles is transformed, multiplied point by point with one panel of weights after the other, and
/// transformed back, all within the L2 cache.
class WinogradConv final : public ConvMethod {
 public:
  WinogradConv(const ConvShape& shape, const WinogradKernels& variant, const CpuContext& context)
      : shape_(shape),
        context_(context),
        kernels_(variant),
        tileHeight_(variant.y.outputs),
        tileWidth_(variant.x.outputs),
        points_(variant.points()),
        tiles_(tileCount(shape, variant)),
        tilesAcross_(ceilDiv(shape.x.out, tileWidth_)),
        tilesDown_(ceilDiv(shape.y.out, tileHeight_)),
        matrix_(context.isa, points_ * shape.inChannels, shape.outChannels),
        inPitch_(roundUp(shape.inChannels, matrix_.kernels->lanes)),
        zeros_(inPitch_) {
    splitWork();
  }

  std::string name() const override { return cat("winograd ", tileHeight_, 'x', tileWidth_); }
  int64_t packedSize() const override { return matrix_.size(); }
  int64_t scratchPerWorker() const override { return points_ * (inPointStride() + outPointStride()); }

  void pack(const float* weights, float* out) const override {
    runTasks(context_, matrix_.panels(), packingNanoseconds(packedSize()), [&](int64_t panel, int) {
      constexpr int64_t kPieceDepth = 72;
      const int64_t taps = shape_.taps(), pieceChannels = kPieceDepth / taps;
      const int64_t channels = shape_.inChannels, column = panel * matrix_.panelWidth;
      const int64_t columns = matrix_.slice(panel, 1).columns, width = roundUp(columns, matrix_.kernels->lanes);
      alignas(64) float piece[kPieceDepth * GemmKernels::kMaxTileColumns];
      for (int64_t first = 0; first < channels; first += pieceChannels) {
        const int64_t count = std::min(pieceChannels, channels - first);
        matrix_.kernels->packPanel(weights + (column * channels + first) * taps, 1, channels * taps, count * taps,
                                   columns, piece, width);
        for (int64_t i = 0; i < count; ++i) {
          kernels_.transformWeights(piece + i * taps * width, width, out + column * matrix_.depth + (first + i) * width,
                                    channels * width);
        }
      }
    });
  }

  void run(const ConvBuffers& buffers) const override {
    runTasks(context_, blocks_ * panelParts_, nanoseconds(), [&](int64_t index, int worker) {
      const IndexRange tiles = blockOf(index / panelParts_),
                       panels = partOf(matrix_.panels(), panelParts_, index % panelParts_);
      float* inputs = buffers.workspace.of(worker);
      float* products = inputs + points_ * inPointStride();
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        transformInput(buffers.input, tile, inputs + (tile - tiles.begin) * inPitch_);
      }
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        PackedMatrix weights = matrix_;
        weights.data = buffers.weights;
        weights = weights.slice(panel, 1);
        multiplyPoints(inputs, tiles.size(), weights, products);
        transformOutputs(products, tiles, panel * matrix_.panelWidth, weights.columns, *buffers.output);
      }
    });
  }

 private:
  struct Corner {
    int64_t image, y, x;
  };

  /// Spare floats after each point's matrix, so that the points of a tile fall into different sets of the cache.
  static constexpr int64_t kSkew = 16;

  double nanoseconds() const { return nanosecondsFor(static_cast<double>(tiles_) * matrix_.depth * matrix_.columns); }
  int64_t inPointStride() const { return blockTiles_ * inPitch_ + kSkew; }
  int64_t outPointStride() const { return blockTiles_ * matrix_.panelWidth + kSkew; }

  void splitWork() {
    // All weights are read once per block, so a block has enough tiles to hide that even if it outgrows the cache.
    constexpr int64_t kCachedFloats = 96 << 10, kMinTiles = 24;
    const int64_t tileRows = matrix_.kernels->tileRows, groups = ceilDiv(tiles_, tileRows);
    const int64_t fitting = std::max(kMinTiles, kCachedFloats / (points_ * (inPitch_ + matrix_.panelWidth)));
    blocks_ = std::max<int64_t>(1, (tiles_ + fitting / 2) / fitting);
    const int64_t threads = std::min<int64_t>(context_.pool.threads(), context_.tasksFor(nanoseconds()));
    if (blocks_ < threads && matrix_.panels() > 1) {
      // Each part transforms the block's input again, which is cheaper than to wait for another thread.
      panelParts_ = std::min(matrix_.panels(), ceilDiv(threads, blocks_));
    } else {
      blocks_ = std::min(groups, roundUp(blocks_, threads));
    }
    blockTiles_ = ceilDiv(groups, blocks_) * tileRows;
  }

  IndexRange blockOf(int64_t index) const {
    const int64_t tileRows = matrix_.kernels->tileRows;
    const IndexRange groups = partOf(ceilDiv(tiles_, tileRows), blocks_, index);
    return {groups.begin * tileRows, std::min(tiles_, groups.end * tileRows)};
  }

  Corner cornerOf(int64_t tile) const {
    const int64_t line = tile / tilesAcross_;
    return {line / tilesDown_, line % tilesDown_ * tileHeight_, tile % tilesAcross_ * tileWidth_};
  }

  void transformInput(const Image& input, int64_t tile, float* out) const {
    const Corner corner = cornerOf(tile);
    const float* image = input.data + corner.image * input.imageStride;
    const float* pixels[WinogradKernels::kMaxPoints];
    const float** pixel = pixels;
    const int64_t top = corner.y - shape_.y.pad, left = corner.x - shape_.x.pad;
    for (int64_t y = top; y < top + kernels_.y.points(); ++y) {
      for (int64_t x = left; x < left + kernels_.x.points(); ++x) {
        const bool isInside = shape_.y.contains(y) && shape_.x.contains(x);
        *pixel++ = isInside ? image + y * input.yStride + x * input.xStride : zeros_.data();
      }
    }
    kernels_.transformInput(pixels, shape_.inChannels, out, inPointStride());
  }

  void multiplyPoints(const float* inputs, int64_t tiles, PackedMatrix weights, float* products) const {
    weights.depth = shape_.inChannels;
    weights.columns = roundUp(weights.columns, matrix_.kernels->lanes);
    for (int64_t point = 0; point < points_; ++point, weights.data += weights.depth * weights.columns) {
      multiply(inputs + point * inPointStride(), inPitch_, tiles, weights, products + point * outPointStride(),
               matrix_.panelWidth);
    }
  }

  void transformOutputs(const float* products, IndexRange tiles, int64_t column, int64_t columns,
                        const FusedOutput& output) const {
    const int64_t width = shape_.x.out;
    // The pixels to the left of the tile that still await the tile epilogue.
    int64_t pending = 0;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, products += matrix_.panelWidth) {
      const Corner corner = cornerOf(tile);
      const int64_t pixel = (corner.image * shape_.y.out + corner.y) * width + corner.x;
      const WinogradTarget target{output.at(pixel, column),
                                  output.pitch(),
                                  width,
                                  std::min(tileHeight_, shape_.y.out - corner.y),
                                  std::min(tileWidth_, width - corner.x),
                                  columns,
                                  output.epilogue(pixel, column)};
      kernels_.transformOutput(products, outPointStride(), target);
      if (corner.x + tileWidth_ < width && tile + 1 < tiles.end) {
        pending += tileWidth_;
        continue;
      }
      for (int64_t y = 0; y < target.rows; ++y)
        output.finish(pixel + y * width - pending, pending + target.columns, column, columns);
      pending = 0;
    }
  }

  ConvShape shape_;
  CpuContext context_;
  const WinogradKernels& kernels_;
  int64_t tileHeight_, tileWidth_, points_, tiles_, tilesAcross_, tilesDown_;
  /// Its depth goes through the input channels of one point after the other.
  PackedMatrix matrix_;
  int64_t inPitch_;
  std::vector<float> zeros_;
  int64_t blocks_ = 1, panelParts_ = 1, blockTiles_ = 0;
};

/// In multiply-adds that take as long. Without a variant, it is that of the direct method.
double costOf(const ConvShape& shape, const WinogradKernels* variant) {
  // Reading a weight from memory, and transforming one point of one channel.
  constexpr double kRead = 14, kTransform = 8;
  const double pairs = static_cast<double>(shape.inChannels) * shape.outChannels;
  if (!variant) return shape.taps() * pairs * std::max<double>(shape.outPixels(), kRead);
  const double tiles = tileCount(shape, *variant);
  return variant->points() *
         (pairs * std::max(tiles, kRead) + tiles * kTransform * (shape.inChannels + shape.outChannels));
}

bool fits(const WindowAxis& axis, const WinogradAxis& variant) {
  return axis.kernel == variant.taps && axis.stride == 1 && axis.dilation == 1;
}

}  // namespace

std::unique_ptr<ConvMethod> makeWinogradConv(const ConvShape& shape, const CpuContext& context) {
  if (context.shortLived || shape.groups != 1 || !shape.isFlat()) return nullptr;
  // A larger tile must win clearly, since it costs memory, load time and accuracy.
  constexpr double kClearly = 0.85;
  const WinogradKernels* best = nullptr;
  for (const WinogradKernels& variant : winogradKernels(context.isa)) {
    if (!fits(shape.y, variant.y) || !fits(shape.x, variant.x)) continue;
    if (costOf(shape, &variant) < kClearly * costOf(shape, best)) best = &variant;
  }
  return best ? std::make_unique<WinogradConv>(shape, *best, context) : nullptr;
}

}  // namespace onnxfold::cpu
