#include "runtime/cpu/ops/conv/depthwise_conv.h"

#include "core/base/checked.h"

namespace onnxfold::cpu {

DepthwiseConv::DepthwiseConv(const ConvShape& shape, const CpuContext& context)
    : shape_(shape), context_(context), kernel_(depthwiseKernel(context.isa, shape.x.kernel)) {}

std::string DepthwiseConv::name() const { return cat("depthwise ", shape_.y.kernel, 'x', shape_.x.kernel); }

int64_t DepthwiseConv::packedSize() const { return roundUp(shape_.outChannels, kernel_.block) * shape_.taps(); }

double DepthwiseConv::nanoseconds() const { return 2 * nanosecondsFor(shape_.multiplyAdds()); }

void DepthwiseConv::pack(const float* weights, float* out) const {
  const int64_t taps = shape_.taps();
  for (int64_t channel = 0; channel < shape_.outChannels; channel += kernel_.block) {
    gemmKernels(context_.isa)
        .packPanel(weights + channel * taps, 1, taps, taps, std::min(kernel_.block, shape_.outChannels - channel),
                   out + channel * taps, kernel_.block);
  }
}

void DepthwiseConv::convolveLine(const ConvBuffers& buffers, int64_t line, IndexRange taps, IndexRange channels,
                                 const float** rows, int64_t pixelStride) const {
  const WindowAxis& x = shape_.x;
  const FusedOutput& output = *buffers.output;
  DepthwiseRow row{.rows = rows,
                   .rowCount = taps.size(),
                   .inWidth = x.in,
                   .inStride = pixelStride,
                   .taps = x.kernel,
                   .stride = x.stride,
                   .dilation = x.dilation,
                   .pad = x.pad,
                   .weights = buffers.weights.as<float>() + taps.begin * x.kernel * kernel_.block,
                   .weightStride = shape_.taps() * kernel_.block,
                   .firstChannel = channels.begin,
                   .channels = channels.size(),
                   .out = output.at(line * x.out, channels.begin),
                   .outWidth = x.out,
                   .outStride = output.pitch(),
                   .epilogue = output.epilogue(line * x.out, channels.begin)};
  const int64_t phases = x.dilation;
  if (phases == 1 || x.stride != 1 || x.pad % phases != 0 || phases > std::min(x.in, x.out)) return kernel_.run(row);
  // Every n-th pixel of a row with dilation n is a row without.
  row.dilation = 1;
  row.pad /= phases;
  row.inStride *= phases;
  row.outStride *= phases;
  for (int64_t phase = 0; phase < phases; ++phase) {
    row.inWidth = ceilDiv(x.in - phase, phases);
    row.outWidth = ceilDiv(x.out - phase, phases);
    row.out = output.at(line * x.out + phase, channels.begin);
    row.epilogue = output.epilogue(line * x.out + phase, channels.begin);
    row.epilogue.residualStride *= phases;
    kernel_.run(row);
    for (int64_t i = 0; i < row.rowCount; ++i) rows[i] += pixelStride;
  }
}

void DepthwiseConv::run(const ConvBuffers& buffers) const {
  const Image& input = buffers.input;
  const int64_t lines = shape_.batch * shape_.y.out, width = shape_.x.out;
  const int64_t blocks = ceilDiv(shape_.outChannels, kernel_.block), wanted = context_.tasksFor(nanoseconds());
  // A thread that keeps to its rows finds them in its own cache. Only a map of very few rows is cut by channels.
  const int64_t bands = std::min(lines, wanted);
  const int64_t slabs = bands < context_.pool.threads() ? std::min(ceilDiv(blocks, 4), ceilDiv(wanted, bands)) : 1;
  runTasks(context_, bands * slabs, nanoseconds(), [&](int64_t index, int worker) {
    const IndexRange band = partOf(lines, bands, index / slabs), slab = partOf(blocks, slabs, index % slabs);
    const IndexRange channels{slab.begin * kernel_.block, std::min(shape_.outChannels, slab.end * kernel_.block)};
    const float** rows = asPointers(buffers.workspace.of(worker));
    for (int64_t line = band.begin; line < band.end; ++line) {
      const int64_t y = line % shape_.y.out;
      const float* image = input.data + line / shape_.y.out * input.imageStride + channels.begin;
      const IndexRange taps = shape_.y.tapsInside(y);
      for (int64_t i = 0; i < taps.size(); ++i) rows[i] = image + shape_.y.source(y, taps.begin + i) * input.yStride;
      convolveLine(buffers, line, taps, channels, rows, input.xStride);
      buffers.output->finish(line * width, width, channels.begin, channels.size());
    }
  });
}

std::unique_ptr<ConvMethod> makeDepthwiseConv(const ConvShape& shape, const CpuContext& context) {
  return std::make_unique<DepthwiseConv>(shape, context);
}

}  // namespace onnxfold::cpu
