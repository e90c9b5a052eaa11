#include "runtime/cpu/ops/conv/gemm_conv.h"

#include <cstring>

#include "core/base/checked.h"
#include "runtime/cpu/ops/conv/window_table.h"

namespace onnxfold::cpu {

GemmConv::GemmConv(const ConvShape& shape, bool tapsFirst, const CpuContext& context)
    : shape_(shape),
      context_(context),
      tapsFirst_(tapsFirst),
      matrix_(context.isa, shape.taps() * shape.groupInputs(), shape.groupOutputs()),
      split_(context, shape.outPixels(), matrix_.depth, shape.outChannels, shape.groups * matrix_.panels()) {}

void GemmConv::packPanel(const float* weights, int64_t columns, float* out) const {
  const GemmKernels& kernels = *matrix_.kernels;
  const int64_t depth = matrix_.depth, taps = shape_.taps(), width = roundUp(columns, kernels.lanes);
  if (!tapsFirst_ || taps == 1) return kernels.packPanel(weights, 1, depth, depth, columns, out, width);
  // Transposes a piece in ONNX's order, then moves each of its lines to its place.
  constexpr int64_t kPiece = 64;
  alignas(64) float piece[kPiece * GemmKernels::kMaxTileColumns];
  const int64_t channels = shape_.groupInputs();
  int64_t channel = 0, tap = 0;
  for (int64_t first = 0; first < depth; first += kPiece) {
    const int64_t count = std::min(kPiece, depth - first);
    kernels.packPanel(weights + first, 1, depth, count, columns, piece, width);
    for (int64_t k = 0; k < count; ++k) {
      std::memcpy(out + (tap * channels + channel) * width, piece + k * width, width * sizeof(float));
      if (++tap == taps) tap = 0, ++channel;
    }
  }
}

void GemmConv::pack(const float* weights, float* out) const {
  const int64_t panels = matrix_.panels();
  runTasks(context_, shape_.groups * panels, packingNanoseconds(packedSize()), [&](int64_t index, int) {
    const int64_t group = index / panels, column = index % panels * matrix_.panelWidth;
    packPanel(weights + (group * matrix_.columns + column) * matrix_.depth, matrix_.slice(index % panels, 1).columns,
              out + group * matrix_.size() + column * matrix_.depth);
  });
}

void GemmConv::run(const ConvBuffers& buffers) const {
  const int64_t panels = matrix_.panels(), groupSize = matrix_.size();
  const FusedOutput& output = *buffers.output;
  runTasks(context_, split_.blocks(), split_.nanoseconds(), [&](int64_t index, int worker) {
    const ProductSplit::Block block = split_.block(index);
    const int64_t row = block.rows.begin, rows = block.rows.size();
    PackedMatrix weights = matrix_;
    GemmRows a;
    int64_t group = block.panels.begin / panels, panel = block.panels.begin % panels;
    for (int64_t done = 0; done < block.panels.size();) {
      if (done == 0 || panel == 0) {
        a = rowsOf(buffers.input, block.rows, group, done == 0, buffers.workspace.of(worker));
        weights.data = buffers.weights + group * groupSize;
      }
      const int64_t count = std::min({weights.slabPanels(), panels - panel, block.panels.size() - done});
      const PackedMatrix part = weights.slice(panel, count);
      const int64_t column = group * weights.columns + panel * weights.panelWidth;
      multiply(a, rows, part, output.at(row, column), output.pitch(), output.epilogue(row, column));
      output.finish(row, rows, column, part.columns);
      done += count;
      panel += count;
      if (panel == panels) panel = 0, ++group;
    }
  });
}

namespace {

class PointwiseConv final : public GemmConv {
 public:
  PointwiseConv(const ConvShape& shape, int64_t pitch, const CpuContext& context)
      : GemmConv(shape, true, context), pitch_(pitch) {}

  std::string name() const override { return "pointwise"; }
  int64_t scratchPerWorker() const override { return 0; }

 private:
  GemmRows rowsOf(const Image& input, IndexRange pixels, int64_t group, bool, float*) const override {
    const int64_t channels = shape().groupInputs();
    return {.data = input.data + pixels.begin * pitch_ + group * channels, .stride = pitch_, .depth = channels};
  }

  int64_t pitch_;
};

/// A table of pointers stands in for im2col. Built per block, it costs little time and no memory.
class IndirectConv final : public GemmConv {
 public:
  IndirectConv(const ConvShape& shape, const CpuContext& context) : GemmConv(shape, true, context), table_(shape) {}

  std::string name() const override { return "indirect"; }
  int64_t scratchPerWorker() const override { return floatsForPointers(shape().taps() * blockRows()); }

 private:
  GemmRows rowsOf(const Image& input, IndexRange pixels, int64_t group, bool isFirst, float* scratch) const override {
    if (isFirst) table_.fill(input, pixels, asPointers(scratch));
    return table_.rowsOf(pixels, group, asPointers(scratch));
  }

  WindowTable table_;
};

}  // namespace

std::unique_ptr<ConvMethod> makePointwiseConv(const ConvShape& shape, int64_t pitch, const CpuContext& context) {
  return std::make_unique<PointwiseConv>(shape, pitch, context);
}

std::unique_ptr<ConvMethod> makeIndirectConv(const ConvShape& shape, const CpuContext& context) {
  return std::make_unique<IndirectConv>(shape, context);
}

}  // namespace onnxfold::cpu
