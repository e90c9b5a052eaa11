#include "runtime/cpu/ops/pool.h"

#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/cpu/kernels/image_kernels.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/product_split.h"
#include "runtime/cpu/ops/tile_epilogue.h"

namespace onnxfold::cpu {
namespace {

using Span = Pooling::Span;

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Pooling& pooling, TileEpilogue epilogue, const CpuContext& context)
      : pooling_(pooling), tileEpilogue_(std::move(epilogue)), context_(context), kernels_(imageKernels(context.isa)) {}

  void prepare(const KernelBindings& bindings) override {
    const Binding& output = bindings.outputs[0];
    input_ = Image::of(bindings.inputs[0]);
    out_ = output.host<float>();
    pitch_ = matrixPitch(output.layout, channelsLastOrder(output.layout.shape.size())).value();
    zs_ = pooling_.spansOf(pooling_.shape.z);
    ys_ = pooling_.spansOf(pooling_.shape.y);
    xs_ = pooling_.spansOf(pooling_.shape.x);
    tileEpilogue_.prepare(bindings.inputs);
  }

  void run() override {
    constexpr int64_t kSlab = 64;
    constexpr double kReadsPerNanosecond = 12;
    const WindowShape& shape = pooling_.shape;
    const double nanoseconds =
        static_cast<double>(shape.outPixels()) * shape.outChannels * shape.taps() / kReadsPerNanosecond;
    const int64_t lines = shape.batch * shape.z.out * shape.y.out, wanted = context_.tasksFor(nanoseconds);
    const int64_t bands = std::min(lines, wanted), slabs = ceilDiv(shape.outChannels, kSlab);
    const int64_t parts = std::min(slabs, wanted / bands);
    runTasks(context_, bands * parts, nanoseconds, [&](int64_t index, int) {
      const IndexRange band = partOf(lines, bands, index / parts), part = partOf(slabs, parts, index % parts);
      for (int64_t line = band.begin; line < band.end; ++line) {
        poolLine(line, {part.begin * kSlab, std::min(shape.outChannels, part.end * kSlab)});
      }
    });
  }

 private:
  void poolLine(int64_t line, IndexRange channels) const {
    const WindowShape& shape = pooling_.shape;
    const int64_t plane = line / shape.y.out;
    const Span &z = zs_[plane % shape.z.out], &y = ys_[line % shape.y.out];
    const float* row = input_.data + plane / shape.z.out * input_.imageStride + z.first * input_.zStride +
                       y.first * input_.yStride + channels.begin;
    PixelWindow window{.rows = y.count,
                       .rowStride = input_.yStride * shape.y.dilation,
                       .columnStride = input_.xStride * shape.x.dilation,
                       .channels = channels.size(),
                       .planes = z.count,
                       .planeStride = input_.zStride * shape.z.dilation};
    float* const first = out_ + line * shape.x.out * pitch_ + channels.begin;
    float* out = first;
    for (const Span& x : xs_) {
      window.first = row + x.first * input_.xStride;
      window.columns = x.count;
      if (pooling_.takesLargest) {
        kernels_.largest(window, out);
      } else if (window.columns > kLongestSum || window.planes * window.rows > kLongestSum) {
        averageInBlocks(window, static_cast<double>(z.divisor) * y.divisor * x.divisor, out);
      } else {
        kernels_.scaledSum(window, 1 / static_cast<float>(z.divisor * y.divisor * x.divisor), out);
      }
      out += pitch_;
    }
    if (!tileEpilogue_.empty())
      tileEpilogue_.apply({first, pitch_, line * shape.x.out, shape.x.out, channels.begin, channels.size()});
  }

  void averageInBlocks(const PixelWindow& window, double divisor, float* out) const {
    std::vector<double> totals(window.channels);
    PixelWindow block = window;
    block.planes = 1;
    for (int64_t z = 0; z < window.planes; ++z) {
      for (int64_t y = 0; y < window.rows; y += kLongestSum) {
        for (int64_t x = 0; x < window.columns; x += kLongestSum) {
          block.first = window.first + z * window.planeStride + y * window.rowStride + x * window.columnStride;
          block.rows = std::min(kLongestSum, window.rows - y);
          block.columns = std::min(kLongestSum, window.columns - x);
          kernels_.scaledSum(block, 1, out);
          for (int64_t c = 0; c < window.channels; ++c) totals[c] += out[c];
        }
      }
    }
    for (int64_t c = 0; c < window.channels; ++c) out[c] = static_cast<float>(totals[c] / divisor);
  }

  /// A float sum of more terms than this, one after another, drifts.
  static constexpr int64_t kLongestSum = 1024;

  Pooling pooling_;
  TileEpilogue tileEpilogue_;
  CpuContext context_;
  const ImageKernels& kernels_;
  Image input_;
  float* out_ = nullptr;
  int64_t pitch_ = 0;
  std::vector<Span> zs_, ys_, xs_;
};

std::string validatePool(const Node& node) {
  if (!holdsFloats(node.input(0))) return "it takes only float and float16";
  const size_t rank = shapeOf(node.input(0)).size();
  if (rank < 3 || rank > 5) return "it takes 1 to 3 spatial axes";
  if (node.usesOutput(1)) return "it gives no indices";
  const std::optional<Pooling> pooling = Pooling::of(node);
  if (!pooling) return "it pools only over the spatial axes";
  return pooling->hasEmptyWindow() ? "a window holds only padding" : "";
}

Step lowerPool(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Pooling pooling = Pooling::of(node).value();
  const Shape shape = shapeOf(node.output());
  const Ints order = channelsLastOrder(shape.size());
  Step step{.nodes = {&node},
            .inputs = {pixelOperand(node.input(0), lowering)},
            .method = pooling.takesLargest ? "max pool" : "average pool"};
  TileEpilogue epilogue(node.output(), order, lowering, context);
  epilogue.addTo(step, lowering);
  step.outputs = {{&epilogue.output(), Layout::ordered(ElementType::Float, shape, order), true}};
  step.kernel = std::make_unique<PoolKernel>(pooling, std::move(epilogue), context);
  return step;
}

}  // namespace

std::optional<Pooling> Pooling::of(const Node& node) {
  Pooling pooling{.takesLargest = node.is(Op::MaxPool) || node.is(Op::GlobalMaxPool)};
  if (node.is(Op::MaxPool) || node.is(Op::AveragePool)) {
    const std::optional<PoolParams> params = tryRead<PoolParams>(node);
    if (!params) return std::nullopt;
    pooling.shape = WindowShape::of(node, params->window);
    pooling.countsPadding = params->countIncludePad;
    return pooling;
  }
  if (node.is(Op::ReduceMean)) {
    const std::optional<ReduceParams> params = tryRead<ReduceParams>(node);
    if (!params || params->axes != Ints{2, 3} || node.input(0).rank() != 4) return std::nullopt;
  }
  const Shape input = shapeOf(node.input(0));
  Shape output(input.size(), 1);
  output[1] = input[1];
  pooling.shape = WindowShape::of(input, output, Window::ofKernel(Ints(input.begin() + 2, input.end())));
  return pooling;
}

std::vector<Span> Pooling::spansOf(const WindowAxis& axis) const {
  // With ceil_mode a window may reach beyond the padding, and that part never counts.
  WindowAxis padded = axis;
  padded.in += axis.pad + axis.padEnd;
  padded.pad = 0;
  requireRoomFor(checkedMul(axis.out, sizeof(Span)));
  std::vector<Span> spans;
  spans.reserve(axis.out);
  for (int64_t output = 0; output < axis.out; ++output) {
    const IndexRange taps = axis.tapsInside(output);
    spans.push_back(
        {axis.source(output, taps.begin), taps.size(), (countsPadding ? padded.tapsInside(output) : taps).size()});
  }
  return spans;
}

CpuOperator poolOperator() {
  return {{Op::MaxPool, Op::AveragePool, Op::GlobalMaxPool, Op::GlobalAveragePool, Op::ReduceMean},
          validatePool,
          lowerPool};
}

}  // namespace onnxfold::cpu
