// Pools of 8-bit data in NHWC. Their inner loops have a fixed length, so that the compiler vectorizes them.

#include <cmath>

#include "runtime/cpu/ops/integer_layer.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kStrip = 16;
/// Sums of more bytes could pass 32 bits.
constexpr int64_t kLargestWindow = 1 << 22;

struct BytePool {
  WindowShape shape;
  /// Makes the bytes unsigned.
  uint8_t flip = 0;
  /// An average is (sum - bias) * scale + zero, on unsigned bytes. There is no scale for a maximum.
  std::optional<float> scale;
  int32_t bias = 0;
  float zero = 0;
};

class BytePoolKernel final : public Kernel {
 public:
  BytePoolKernel(const BytePool& pool, const CpuContext& context) : pool_(pool), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[0].host<uint8_t>();
    out_ = bindings.outputs[0].host<uint8_t>();
  }

  void run() override {
    const WindowShape& shape = pool_.shape;
    const double cost = 0.1 * static_cast<double>(shape.outPixels() * shape.inChannels) * shape.taps();
    splitRange(context_, shape.outPixels(), cost, [&](int64_t first, int64_t end, int) {
      for (int64_t pixel = first; pixel < end; ++pixel) poolPixel(pixel);
    });
  }

 private:
  /// The part of a window that is not padding.
  struct Taps {
    const uint8_t* first;
    int64_t rows, rowStride, columns, columnStride;
  };

  void poolPixel(int64_t pixel) const {
    const WindowAxis &y = pool_.shape.y, &x = pool_.shape.x;
    const int64_t channels = pool_.shape.inChannels, column = pixel % x.out, row = pixel / x.out % y.out;
    const IndexRange rows = y.tapsInside(row), columns = x.tapsInside(column);
    const int64_t corner =
        (pixel / x.out / y.out * y.in + y.source(row, rows.begin)) * x.in + x.source(column, columns.begin);
    const Taps taps{in_ + corner * channels, rows.size(), y.dilation * x.in * channels, columns.size(),
                    x.dilation * channels};
    uint8_t* out = out_ + pixel * channels;
    int64_t channel = 0;
    for (; channel + kStrip <= channels; channel += kStrip) poolStrip<kStrip>(taps, channel, out + channel);
    for (; channel < channels; ++channel) poolStrip<1>(taps, channel, out + channel);
  }

  template <int64_t kCount, class Total, class Join>
  std::array<Total, kCount> fold(const Taps& taps, int64_t channel, Join join) const {
    std::array<Total, kCount> totals{};
    for (int64_t row = 0; row < taps.rows; ++row) {
      for (int64_t column = 0; column < taps.columns; ++column) {
        const uint8_t* in = taps.first + row * taps.rowStride + column * taps.columnStride + channel;
        for (int64_t i = 0; i < kCount; ++i) totals[i] = join(totals[i], static_cast<uint8_t>(in[i] ^ pool_.flip));
      }
    }
    return totals;
  }

  template <int64_t kCount>
  void poolStrip(const Taps& taps, int64_t channel, uint8_t* out) const {
    const uint8_t flip = pool_.flip;
    if (!pool_.scale) {
      const auto largest = fold<kCount, uint8_t>(taps, channel, [](uint8_t a, uint8_t b) { return std::max(a, b); });
      for (int64_t i = 0; i < kCount; ++i) out[i] = largest[i] ^ flip;
      return;
    }
    const auto sums = fold<kCount, int32_t>(taps, channel, std::plus<>());
    for (int64_t i = 0; i < kCount; ++i) {
      const float steps = std::rint(static_cast<float>(sums[i] - pool_.bias) * *pool_.scale) + pool_.zero;
      out[i] = static_cast<uint8_t>(std::min(255.F, std::max(0.F, steps))) ^ flip;
    }
  }

  BytePool pool_;
  CpuContext context_;
  const uint8_t* in_ = nullptr;
  uint8_t* out_ = nullptr;
};

std::optional<BytePool> bytePoolOf(const Node& node) {
  const ElementType type = node.input(0).type();
  const Shape shape = shapeOf(node.input(0));
  const auto params = read<PoolParams>(node);
  if (!isByte(type) || node.output().type() != type || shape.size() < 3 || shape.size() > 4) return std::nullopt;
  if (node.usesOutput(1) || params.channelsLast) return std::nullopt;
  const bool isGlobal = node.is(Op::QLinearGlobalAveragePool);
  BytePool pool{
      WindowShape::of(node, isGlobal ? Window::ofKernel(Ints(shape.begin() + 2, shape.end())) : params.window)};
  pool.flip = flipFor(type, DotFormat::UnsignedQuads);
  if (pool.shape.y.hasEmptyWindow() || pool.shape.x.hasEmptyWindow()) return std::nullopt;
  if (!isGlobal) return pool;
  const auto from = ByteQuantization::fromInputs(node, 1, type), to = ByteQuantization::fromInputs(node, 3, type);
  if (!from || !to || pool.shape.taps() > kLargestWindow) return std::nullopt;
  pool.scale =
      static_cast<float>(from->scale.doubleAt(0) / to->scale.doubleAt(0) / static_cast<double>(pool.shape.taps()));
  pool.bias = static_cast<int32_t>((from->zero.intAt(0) + pool.flip) * pool.shape.taps());
  pool.zero = static_cast<float>(to->zero.intAt(0) + pool.flip);
  return pool;
}

std::string validateBytePool(const Node& node) {
  return bytePoolOf(node) ? "" : "it needs 8-bit data with one or two spatial axes, and constant scales";
}

Step lowerBytePool(const Node& node, const Lowering& /*lowering*/, const CpuContext& context) {
  const Ints order = channelsLastOrder(*node.input(0).rank());
  return {.nodes = {&node},
          .inputs = {inAxisOrder(node.input(0), order)},
          .outputs = {inAxisOrder(node.output(), order)},
          .method = "int8 pool",
          .kernel = std::make_unique<BytePoolKernel>(*bytePoolOf(node), context)};
}

}  // namespace

CpuOperator integerPoolOperator() {
  return {{Op::MaxPool, Op::QLinearGlobalAveragePool}, validateBytePool, lowerBytePool};
}

}  // namespace onnxfold::cpu
