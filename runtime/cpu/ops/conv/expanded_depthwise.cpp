#include "core/base/checked.h"
#include "runtime/cpu/ops/conv/depthwise_conv.h"

namespace onnxfold::cpu {
namespace {

struct Layer {
  ConvShape shape;
  Tensor weights;
  FusedOutput output;
};

/// The widest tensors of a MobileNet lie between a pointwise and a depthwise convolution. Here they exist only as
/// the last few rows of one slab of channels, in a ring that stays in cache.
class ExpandedDepthwiseKernel final : public Kernel {
 public:
  ExpandedDepthwiseKernel(Layer first, int64_t inPitch, Layer second, const CpuContext& context)
      : first_(std::move(first)),
        second_(std::move(second)),
        context_(context),
        depthwise_(second_.shape, context),
        matrix_(context.isa, first_.shape.inChannels, first_.shape.outChannels),
        inPitch_(inPitch),
        slabPanels_(matrix_.slabPanels()),
        slabs_(ceilDiv(matrix_.panels(), slabPanels_)),
        ringPitch_(slabPanels_ * matrix_.panelWidth) {
    constexpr int64_t kChunkPixels = 42;
    const WindowAxis& y = second_.shape.y;
    chunkRows_ = std::min(y.in, ceilDiv(kChunkPixels, width()));
    ringRows_ = std::min(y.in, roundUp(halo(), chunkRows_) + chunkRows_);
    workspace_ = Workspace(0, depthwise_.scratchPerWorker() + ringRows_ * width() * ringPitch_, context);
    chooseBands();
  }

  size_t scratchBytes() const { return workspace_.bytes(); }
  std::string name() const { return cat("pointwise and ", depthwise_.name()); }

  void prepare(const KernelBindings& bindings) override {
    first_.output.prepare(bindings.inputs, nullptr);
    second_.output.prepare(bindings.inputs, bindings.outputs.data());
    workspace_.bind(bindings.scratch);
    input_ = bindings.inputs[0].host<float>();
    matrix_.data = makePointwiseConv(first_.shape, inPitch_, context_)->packOnce(bindings.weights, first_.weights, 1);
    buffers_.weights = depthwise_.packOnce(bindings.weights, second_.weights, second_.shape.groups);
    buffers_.output = &second_.output;
  }

  void run() override {
    runTasks(context_, first_.shape.batch * bands_ * slabs_, nanoseconds(), [&](int64_t index, int worker) {
      const int64_t band = index / slabs_;
      runBand(band / bands_, partOf(second_.shape.y.out, bands_, band % bands_), index % slabs_, workspace_.of(worker));
    });
  }

 private:
  int64_t width() const { return second_.shape.x.in; }
  /// The rows of a window beyond its first.
  int64_t halo() const { return (second_.shape.y.kernel - 1) * second_.shape.y.dilation; }
  double nanoseconds() const { return nanosecondsFor(first_.shape.multiplyAdds()) + depthwise_.nanoseconds(); }

  /// More bands even out the threads' shares, but the rows where two meet are computed twice.
  void chooseBands() {
    const WindowAxis& y = second_.shape.y;
    const int64_t threads = context_.pool.threads();
    double least = 0;
    for (int64_t bands = 1; bands <= std::min(threads, y.out); ++bands) {
      const double rows =
          static_cast<double>(y.in) / bands + std::max<int64_t>(0, halo() + 1 - y.stride) * (bands - 1.0) / bands;
      const double time = rows * ceilDiv(first_.shape.batch * bands * slabs_, threads);
      // Near a tie bands win, since the layers before and after this one split their work by rows too.
      constexpr double kTie = 1.08;
      if (bands > 1 && time > kTie * least) continue;
      least = bands > 1 ? std::min(least, time) : time;
      bands_ = bands;
    }
  }

  void runBand(int64_t image, IndexRange band, int64_t slab, float* scratch) const {
    const WindowAxis& y = second_.shape.y;
    const PackedMatrix weights = matrix_.slice(slab * slabPanels_, slabPanels_);
    const IndexRange channels{slab * ringPitch_, slab * ringPitch_ + weights.columns};
    const float** rows = asPointers(scratch);
    float* ring = scratch + depthwise_.scratchPerWorker();
    const int64_t top = std::max<int64_t>(0, y.source(band.begin, 0)),
                  bottom = std::min(y.in, y.source(band.end - 1, y.kernel - 1) + 1);
    // The ring's first slot holds row `lap`, and those before it are at its end.
    int64_t next = top, lap = top;
    const auto slotOf = [&](int64_t row) {
      return ring + (row - lap + (row < lap ? ringRows_ : 0)) * width() * ringPitch_;
    };
    for (int64_t out = band.begin; out < band.end; ++out) {
      const IndexRange taps = y.tapsInside(out);
      for (; next < std::min(bottom, y.source(out, y.kernel - 1) + 1); next += chunkRows_) {
        if (next == lap + ringRows_) lap = next;
        expand((image * y.in + next) * width(), std::min(chunkRows_, bottom - next) * width(), weights, channels.begin,
               slotOf(next));
      }
      for (int64_t i = 0; i < taps.size(); ++i) rows[i] = slotOf(y.source(out, taps.begin + i));
      const int64_t line = image * y.out + out, pixels = second_.shape.x.out;
      depthwise_.convolveLine(buffers_, line, taps, channels, rows, ringPitch_);
      second_.output.finish(line * pixels, pixels, channels.begin, channels.size());
    }
  }

  void expand(int64_t pixel, int64_t pixels, const PackedMatrix& weights, int64_t channel, float* out) const {
    multiply(input_ + pixel * inPitch_, inPitch_, pixels, weights, out, ringPitch_,
             first_.output.epilogue(pixel, channel));
    first_.output.finish({out, ringPitch_, pixel, pixels, channel, weights.columns});
  }

  Layer first_, second_;
  CpuContext context_;
  DepthwiseConv depthwise_;
  PackedMatrix matrix_;
  int64_t inPitch_, slabPanels_, slabs_, ringPitch_;
  /// Rows are computed a chunk at a time, so that even a narrow map fills whole tiles.
  int64_t chunkRows_ = 0, ringRows_ = 0, bands_ = 1;
  Workspace workspace_;
  const float* input_ = nullptr;
  ConvBuffers buffers_;
};

}  // namespace

Step lowerExpandedDepthwise(const Node& first, FusedOutput between, const Node& second, const Lowering& lowering,
                            const CpuContext& context) {
  Step step{.nodes = {&first}, .inputs = {pixelOperand(first.input(0), lowering)}};
  const Layout& input = step.inputs[0].layout;
  const int64_t pitch = matrixPitch(input, channelsLastOrder(input.shape.size())).value();
  between.addTo(step, lowering);
  step.nodes.push_back(&second);
  FusedOutput output = convOutputOf(second, lowering, context);
  output.addTo(step, lowering);
  step.outputs = {output.operand()};
  auto kernel = std::make_unique<ExpandedDepthwiseKernel>(
      Layer{convShapeOf(first), *first.constantInput(1), std::move(between)}, pitch,
      Layer{convShapeOf(second), *second.constantInput(1), std::move(output)}, context);
  step.scratchBytes = kernel->scratchBytes();
  step.method = kernel->name();
  step.kernel = std::move(kernel);
  return step;
}

}  // namespace onnxfold::cpu
