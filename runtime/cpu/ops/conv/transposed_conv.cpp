#include "core/base/checked.h"
#include "runtime/cpu/ops/conv/conv_method.h"

namespace onnxfold::cpu {
namespace {

/// For each phase, (output + pad) modulo the stride, the taps that reach such an output.
std::vector<Ints> tapsByPhase(const WindowAxis& axis) {
  requireRoomFor(axis.stride * sizeof(Ints) + axis.kernel * 2 * sizeof(int64_t));
  std::vector<Ints> phases(axis.stride);
  for (int64_t tap = 0; tap < axis.kernel; ++tap) phases[tap * axis.dilation % axis.stride].push_back(tap);
  return phases;
}

int64_t phaseOf(const WindowAxis& axis, int64_t output) {
  return ((output + axis.pad) % axis.stride + axis.stride) % axis.stride;
}

/// For a tap of the output's phase.
int64_t sourceOf(const WindowAxis& axis, int64_t output, int64_t tap) {
  return (output + axis.pad - tap * axis.dilation) / axis.stride;
}

/// One ordinary convolution per phase of the stride, so that no product with an inserted zero is computed.
class TransposedConv final : public ConvMethod {
 public:
  TransposedConv(const ConvShape& shape, const CpuContext& context)
      : shape_(shape),
        context_(context),
        tapsY_(tapsByPhase(shape.y)),
        tapsX_(tapsByPhase(shape.x)),
        zeros_(shape.inChannels) {
    requireRoomFor(tapsY_.size() * tapsX_.size() * 2 * sizeof(int64_t));
    for (const Ints& ys : tapsY_) {
      for (const Ints& xs : tapsX_) {
        offsets_.push_back(size_);
        size_ += shape.groups * matrixOf(ys, xs).size();
      }
    }
  }

  std::string name() const override {
    return cat("transposed, stride ", shape_.y.stride, 'x', shape_.x.stride, ", dilation ", shape_.y.dilation, 'x',
               shape_.x.dilation);
  }
  int64_t packedSize() const override { return size_; }
  bool takesHalves() const override { return true; }
  int64_t scratchPerWorker() const override { return floatsForPointers(shape_.taps() * kBlockPixels); }

  void pack(const float* weights, float* out) const override {
    const int64_t groupWeights = shape_.groupInputs() * shape_.groupOutputs() * shape_.taps();
    for (const Ints& ys : tapsY_) {
      for (const Ints& xs : tapsX_) {
        for (int64_t group = 0; group < shape_.groups; ++group) {
          packPhase(weights + group * groupWeights, ys, xs, out);
          out += matrixOf(ys, xs).size();
        }
      }
    }
  }

  void run(const ConvBuffers& buffers) const override {
    const int64_t width = shape_.x.out, blockWidth = kBlockPixels * shape_.x.stride,
                  blocks = ceilDiv(width, blockWidth);
    const double nanoseconds = nanosecondsFor(shape_.multiplyAdds() / shape_.y.stride / shape_.x.stride);
    runTasks(context_, shape_.batch * shape_.y.out * blocks, nanoseconds, [&](int64_t index, int worker) {
      const int64_t line = index / blocks, begin = index % blocks * blockWidth,
                    end = std::min(width, begin + blockWidth);
      for (int64_t x = begin; x < std::min(end, begin + shape_.x.stride); ++x) {
        convolvePhase(buffers, line, x, ceilDiv(end - x, shape_.x.stride), asPointers(buffers.workspace.of(worker)));
      }
      buffers.output->finish(line * width + begin, end - begin, 0, shape_.outChannels);
    });
  }

 private:
  static constexpr int64_t kBlockPixels = 48;

  /// A phase that no tap reaches gets one tap of zeros, so that it still has its epilogue.
  static int64_t tapCount(const Ints& ys, const Ints& xs) { return std::max<int64_t>(1, ys.size() * xs.size()); }

  PackedMatrix matrixOf(const Ints& ys, const Ints& xs) const {
    return {context_.isa, tapCount(ys, xs) * shape_.groupInputs(), shape_.groupOutputs()};
  }

  void packPhase(const float* weights, const Ints& ys, const Ints& xs, float* out) const {
    const PackedMatrix matrix = matrixOf(ys, xs);
    if (ys.empty() || xs.empty()) std::fill_n(out, matrix.size(), 0.0F);
    const int64_t taps = shape_.taps(), channels = shape_.groupInputs();
    for (int64_t column = 0; column < matrix.columns; column += matrix.panelWidth) {
      const int64_t columns = std::min(matrix.panelWidth, matrix.columns - column),
                    width = roundUp(columns, matrix.kernels->lanes);
      for (int64_t y : ys) {
        for (int64_t x : xs) {
          matrix.kernels->packPanel(weights + column * taps + y * shape_.x.kernel + x, matrix.columns * taps, taps,
                                    channels, columns, out, width);
          out += channels * width;
        }
      }
    }
  }

  /// `count` outputs of one line, from `first` on and a stride apart.
  void convolvePhase(const ConvBuffers& buffers, int64_t line, int64_t first, int64_t count,
                     const float** table) const {
    const Image& input = buffers.input;
    const int64_t outY = line % shape_.y.out, phaseY = phaseOf(shape_.y, outY), phaseX = phaseOf(shape_.x, first);
    const Ints &ys = tapsY_[phaseY], &xs = tapsX_[phaseX];
    const float* image = input.data + line / shape_.y.out * input.imageStride;
    std::fill_n(table, count, zeros_.data());
    const float** entry = table;
    for (int64_t tapY : ys) {
      const int64_t y = sourceOf(shape_.y, outY, tapY);
      for (int64_t tapX : xs) {
        const int64_t left = sourceOf(shape_.x, first, tapX);
        for (int64_t x = left; x < left + count; ++x) {
          const bool isInside = shape_.y.contains(y) && shape_.x.contains(x);
          *entry++ = isInside ? image + y * input.yStride + x * input.xStride : zeros_.data();
        }
      }
    }
    const FusedOutput& output = *buffers.output;
    const int64_t pixel = line * shape_.x.out + first, channels = shape_.groupInputs();
    PackedMatrix weights = matrixOf(ys, xs);
    weights.data = buffers.weights + offsets_[phaseY * shape_.x.stride + phaseX];
    for (int64_t group = 0; group < shape_.groups; ++group, weights.data += weights.size()) {
      const GemmRows rows{.stride = count,
                          .table = table,
                          .offset = group * channels,
                          .taps = tapCount(ys, xs),
                          .depth = channels,
                          .zeros = zeros_.data()};
      Epilogue epilogue = output.epilogue(pixel, group * weights.columns);
      epilogue.residualStride *= shape_.x.stride;
      multiply(rows, count, weights, output.at(pixel, group * weights.columns), output.pitch() * shape_.x.stride,
               epilogue);
    }
  }

  ConvShape shape_;
  CpuContext context_;
  std::vector<Ints> tapsY_, tapsX_;
  std::vector<float> zeros_;
  /// Where the weights of each pair of phases start.
  Ints offsets_;
  int64_t size_ = 0;
};

}  // namespace

std::unique_ptr<ConvMethod> makeTransposedConv(const ConvShape& shape, const CpuContext& context) {
  return std::make_unique<TransposedConv>(shape, context);
}

}  // namespace onnxfold::cpu
