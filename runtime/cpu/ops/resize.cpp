#include "runtime/backend/resize_filter.h"
#include "runtime/cpu/kernels/image_kernels.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/packed_weights.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {
namespace {

/// Each input row is resized along its length once, and the output rows are blends of the last few of those.
/// A row is that of one channel if the result is NCHW, and else holds all channels.
class ResizeKernel final : public Kernel {
 public:
  ResizeKernel(const Node& node, bool isNchw, const CpuContext& context)
      : params_(read<ResizeParams>(node)),
        from_(shapeOf(node.input(0))),
        to_(shapeOf(node.output())),
        context_(context),
        kernels_(imageKernels(context.isa)),
        planes_(isNchw ? to_[1] : 1),
        depth_(isNchw ? 1 : to_[1]),
        length_(to_.back() * depth_),
        workspace_(0, ResizeTaps::kMaxCount * length_, context) {}

  size_t scratchBytes() const { return workspace_.bytes(); }

  void prepare(const KernelBindings& bindings) override {
    const size_t last = from_.size() - 1;
    xs_ = resizeFilter(params_, last, from_[last], to_[last]);
    ys_ = last == 3 ? resizeFilter(params_, 2, from_[2], to_[2]) : std::vector<ResizeTaps>{{1, {0}, {1}}};
    input_ = Image::of(bindings.inputs[0]);
    output_ = Image::of(bindings.outputs[0]);
    workspace_.bind(bindings.scratch);
  }

  void run() override {
    constexpr double kFloatsPerNanosecond = 4;
    const int64_t lines = to_[0] * planes_ * std::ssize(ys_);
    const double nanoseconds = static_cast<double>(lines * length_) / kFloatsPerNanosecond;
    const int64_t tasks = std::min(lines, context_.tasksFor(nanoseconds));
    runTasks(context_, tasks, nanoseconds,
             [&](int64_t index, int worker) { resizeLines(partOf(lines, tasks, index), workspace_.of(worker)); });
  }

 private:
  void resizeLines(IndexRange lines, float* cache) const {
    // Which input row each slot of the cache holds.
    const float* held[ResizeTaps::kMaxCount] = {};
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t y = line % std::ssize(ys_), plane = line / std::ssize(ys_), image = plane / planes_,
                    channel = plane % planes_;
      const ResizeTaps& taps = ys_[y];
      const float* rows[ResizeTaps::kMaxCount] = {};
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        const int64_t slot = taps.sources[tap] % ResizeTaps::kMaxCount;
        const float* row = input_.data + image * input_.imageStride + channel * input_.channelStride +
                           taps.sources[tap] * input_.yStride;
        if (held[slot] != row) resizeRow(row, cache + slot * length_);
        held[slot] = row;
        rows[tap] = cache + slot * length_;
      }
      blendRows(rows, taps,
                output_.data + image * output_.imageStride + channel * output_.channelStride + y * output_.yStride);
    }
  }

  void resizeRow(const float* row, float* out) const {
    const int64_t stride = input_.xStride;
    for (const ResizeTaps& taps : xs_) {
      if (depth_ == 1) {
        float sum = taps.weights[0] * row[taps.sources[0] * stride];
        for (int64_t tap = 1; tap < taps.count; ++tap) sum += taps.weights[tap] * row[taps.sources[tap] * stride];
        *out = sum;
      } else {
        const float* pixels[ResizeTaps::kMaxCount] = {};
        for (int64_t tap = 0; tap < taps.count; ++tap) pixels[tap] = row + taps.sources[tap] * stride;
        kernels_.blend(pixels, taps.weights, taps.count, depth_, out);
      }
      out += depth_;
    }
  }

  void blendRows(const float** rows, const ResizeTaps& taps, float* out) const {
    if (output_.xStride == depth_) return kernels_.blend(rows, taps.weights, taps.count, length_, out);
    for (int64_t x = 0; x < to_.back(); ++x, out += output_.xStride) {
      kernels_.blend(rows, taps.weights, taps.count, depth_, out);
      for (int64_t tap = 0; tap < taps.count; ++tap) rows[tap] += depth_;
    }
  }

  ResizeParams params_;
  Shape from_, to_;
  CpuContext context_;
  const ImageKernels& kernels_;
  /// Per image, and floats per pixel and per row.
  int64_t planes_, depth_, length_;
  Workspace workspace_;
  std::vector<ResizeTaps> ys_, xs_;
  Image input_, output_;
};

std::string validateResize(const Node& node) {
  if (!holdsFloats(node.input(0))) return "it takes only float and float16";
  const std::optional<ResizeParams> params = tryRead<ResizeParams>(node);
  if (!params) return "its parameters are not constant";
  if (params->antialias || params->coordinates == ResizeParams::Coordinates::TfCropAndResize)
    return "it neither antialiases nor crops";
  const Shape from = shapeOf(node.input(0)), to = shapeOf(node.output());
  if (from.size() != 3 && from.size() != 4) return "it takes 1 or 2 spatial axes";
  for (size_t axis : {0, 1}) {
    if (from[axis] != to[axis] || (!params->scales.empty() && params->scales[axis] != 1))
      return "it resizes only the spatial axes";
  }
  return {};
}

Step lowerResize(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Operand input = stridedOperand(node.input(0), lowering);
  const Shape shape = shapeOf(node.output());
  // The graph's outputs are NCHW, and it is cheaper to transpose the small image than the large one.
  const bool isNchw = node.output().isGraphOutput() || shape[1] == 1 || input.layout.strides[1] != 1;
  const Layout layout =
      isNchw ? Layout::dense(ElementType::Float, shape) : Layout::channelsLast(ElementType::Float, shape);
  auto kernel = std::make_unique<ResizeKernel>(node, isNchw, context);
  const size_t scratchBytes = kernel->scratchBytes();
  return {{&node},          {input}, {{&node.output(), layout, true}}, scratchBytes, isNchw ? "NCHW resize" : "resize",
          std::move(kernel)};
}

}  // namespace

CpuOperator resizeOperator() { return {{Op::Resize, Op::Upsample}, validateResize, lowerResize}; }

}  // namespace onnxfold::cpu
