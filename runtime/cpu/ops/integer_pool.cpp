// Pools of 8-bit data in NHWC: MaxPool of bytes, and an average between DequantizeLinear and QuantizeLinear.

#include <cmath>

#include "core/ops/nn_params.h"
#include "runtime/cpu/kernels/image_kernels.h"
#include "runtime/cpu/ops/integer_layer.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/pool.h"
#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

/// Sums of more bytes could pass 32 bits.
constexpr int64_t kLargestWindow = 1 << 22;

struct BytePool {
  std::vector<const Node*> nodes;
  const Value *input = nullptr, *output = nullptr;
  Pooling pooling;
  /// Of an average: the ratio of the scales, and the zero points as unsigned bytes.
  double scale = 1;
  int32_t inZero = 0, outZero = 0;
};

uint8_t flipOf(const Value& value) { return flipFor(value.type(), DotFormat::UnsignedQuads); }

class BytePoolKernel final : public Kernel {
 public:
  BytePoolKernel(BytePool pool, const CpuContext& context)
      : pool_(std::move(pool)),
        inFlip_(flipOf(*pool_.input)),
        outFlip_(flipOf(*pool_.output)),
        context_(context),
        kernels_(imageKernels(context.isa)) {}

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[0].host<uint8_t>();
    out_ = bindings.outputs[0].host<uint8_t>();
    ys_ = pool_.pooling.spansOf(pool_.pooling.shape.y);
    xs_ = pool_.pooling.spansOf(pool_.pooling.shape.x);
  }

  void run() override {
    const WindowShape& shape = pool_.pooling.shape;
    const double cost = 0.02 * static_cast<double>(shape.outPixels() * shape.inChannels) * shape.taps();
    splitRange(context_, shape.batch * shape.y.out, cost, [&](int64_t first, int64_t end, int) {
      for (int64_t line = first; line < end; ++line) poolLine(line);
    });
  }

 private:
  void poolLine(int64_t line) const {
    const WindowShape& shape = pool_.pooling.shape;
    const int64_t channels = shape.inChannels;
    const Pooling::Span& y = ys_[line % shape.y.out];
    const uint8_t* row = in_ + (line / shape.y.out * shape.y.in + y.first) * shape.x.in * channels;
    ByteWindow window{.rows = y.count,
                      .rowStride = shape.y.dilation * shape.x.in * channels,
                      .columnStride = shape.x.dilation * channels,
                      .channels = channels,
                      .flip = inFlip_};
    uint8_t* out = out_ + line * shape.x.out * channels;
    for (const Pooling::Span& x : xs_) {
      window.first = row + x.first * channels;
      window.columns = x.count;
      if (pool_.pooling.takesLargest) {
        kernels_.largestByte(window, out);
      } else {
        const auto scale = static_cast<float>(pool_.scale / (static_cast<double>(y.divisor) * x.divisor));
        kernels_.scaledByteSum(
            window, {static_cast<int32_t>(pool_.inZero * y.count * x.count), scale, pool_.outZero, outFlip_}, out);
      }
      out += channels;
    }
  }

  BytePool pool_;
  uint8_t inFlip_, outFlip_;
  CpuContext context_;
  const ImageKernels& kernels_;
  const uint8_t* in_ = nullptr;
  uint8_t* out_ = nullptr;
  std::vector<Pooling::Span> ys_, xs_;
};

bool readAverage(const Node& node, BytePool& pool) {
  const Node *before = dequantizerOf(node.input(0)), *after = quantizerOf(node.output());
  if (!before || !after || before->constantInput(0) || pool.pooling.shape.taps() > kLargestWindow) return false;
  const ByteQuantization from = *ByteQuantization::of(*before), to = *ByteQuantization::of(*after);
  if (from.axis || to.axis) return false;
  pool.nodes.push_back(after);
  pool.input = &before->input(0);
  pool.output = &after->output();
  pool.scale = from.scale.doubleAt(0) / to.scale.doubleAt(0);
  pool.inZero = static_cast<int32_t>(from.zero.intAt(0) + flipOf(*pool.input));
  pool.outZero = static_cast<int32_t>(to.zero.intAt(0) + flipOf(*pool.output));
  return std::isfinite(static_cast<float>(pool.scale));
}

std::optional<BytePool> bytePoolOf(const Node& node) {
  const size_t rank = shapeOf(node.input(0)).size();
  const std::optional<Pooling> pooling = rank == 3 || rank == 4 ? Pooling::of(node) : std::nullopt;
  if (!pooling || node.usesOutput(1) || pooling->hasEmptyWindow()) return std::nullopt;
  BytePool pool{{&node}, &node.input(0), &node.output(), *pooling};
  const bool fits = pooling->takesLargest ? isByte(pool.input->type()) : readAverage(node, pool);
  return fits ? std::optional(pool) : std::nullopt;
}

std::string validateBytePool(const Node& node) {
  return bytePoolOf(node) ? "" : "it needs 8-bit data with one or two spatial axes, and constant scales";
}

Step lowerBytePool(const Node& node, const Lowering& /*lowering*/, const CpuContext& context) {
  const BytePool pool = *bytePoolOf(node);
  const auto pixelsOf = [](const Value& value) { return inAxisOrder(value, channelsLastOrder(*value.rank())); };
  return {.nodes = pool.nodes,
          .inputs = {pixelsOf(*pool.input)},
          .outputs = {pixelsOf(*pool.output)},
          .method = "int8 pool",
          .kernel = std::make_unique<BytePoolKernel>(pool, context)};
}

}  // namespace

CpuOperator integerPoolOperator() {
  return {{Op::MaxPool, Op::AveragePool, Op::GlobalAveragePool, Op::ReduceMean}, validateBytePool, lowerBytePool};
}

}  // namespace onnxfold::cpu
