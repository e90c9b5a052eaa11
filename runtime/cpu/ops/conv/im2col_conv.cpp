#include <cstring>

#include "runtime/cpu/ops/conv/gemm_conv.h"

namespace onnxfold::cpu {
namespace {

/// The depth follows the input's own order, so that a window is made of runs that are contiguous there: the taps of
/// one row in NCHW, and all their channels too in NHWC.
class Im2colConv final : public GemmConv {
 public:
  Im2colConv(const ConvShape& shape, const Image& input, const CpuContext& context)
      : GemmConv(shape, input.channelStride == 1, context),
        depth_(shape.taps() * shape.groupInputs()),
        pitch_(depth_ + kChunk) {
    const int64_t taps = shape.taps(), channels = shape.groupInputs();
    for (int64_t k = 0; k < depth_; ++k) {
      const int64_t tap = tapsFirst() ? k / channels : k % taps, channel = tapsFirst() ? k % channels : k / taps;
      Element element{tap / shape.x.kernel / shape.y.kernel * shape.z.dilation,
                      tap / shape.x.kernel % shape.y.kernel * shape.y.dilation,
                      tap % shape.x.kernel * shape.x.dilation};
      element.offset = channel * input.channelStride + element.z * input.zStride + element.y * input.yStride +
                       element.x * input.xStride;
      const bool extends = k > 0 && k - chunks_.back() < kChunk && element.offset == elements_.back().offset + 1;
      if (!extends) chunks_.push_back(k);
      elements_.push_back(element);
    }
    const IndexRange first = shape.x.outputsInside(0), last = shape.x.outputsInside(shape.x.kernel - 1);
    interior_ = {first.begin, last.end};
  }

  std::string name() const override { return tapsFirst() ? "im2col" : "im2col from NCHW"; }
  int64_t scratchPerWorker() const override { return blockRows() * pitch_; }

 private:
  /// Floats per copy. What a copy takes too much is overwritten by the next, or lands in the row's spare end.
  static constexpr int64_t kChunk = 4;

  /// One step of depth, from the window's corner.
  struct Element {
    int64_t z, y, x, offset;
  };

  GemmRows rowsOf(const Image& input, IndexRange pixels, int64_t group, bool, float* scratch) const override {
    const ConvShape& s = shape();
    forEachRun(pixels, [&](const PixelRun& run) {
      const int64_t z = s.z.source(run.z, 0), y = s.y.source(run.y, 0);
      const int64_t line = run.image * input.imageStride + group * s.groupInputs() * input.channelStride +
                           z * input.zStride + y * input.yStride;
      const bool isInside = s.z.tapsInside(run.z).size() == s.z.kernel && s.y.tapsInside(run.y).size() == s.y.kernel;
      for (int64_t pixel = run.x.begin; pixel < run.x.end;) {
        const int64_t x = s.x.source(pixel, 0), corner = line + x * input.xStride;
        float* out = scratch + (run.row + pixel - run.x.begin) * pitch_;
        if (isInside && pixel >= interior_.begin && pixel < interior_.end) {
          const int64_t count = std::min(run.x.end, interior_.end) - pixel;
          copyWindows(input.data + corner, s.x.stride * input.xStride, count, out);
          pixel += count;
        } else {
          copyBorderWindow(input.data, {z, y, x, corner}, out);
          ++pixel;
        }
      }
    });
    return {.data = scratch, .stride = pitch_, .depth = depth_};
  }

  void copyWindows(const float* corner, int64_t step, int64_t count, float* out) const {
    const int64_t pitch = pitch_;
    for (int64_t k : chunks_) {
      const float* from = corner + elements_[k].offset;
      float* to = out + k;
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * pitch, from + i * step, kChunk * sizeof(float));
    }
  }

  void copyBorderWindow(const float* data, const Element& corner, float* out) const {
    const ConvShape& s = shape();
    for (const Element& element : elements_) {
      const bool isInside = s.x.contains(corner.x + element.x) && s.y.contains(corner.y + element.y) &&
                            s.z.contains(corner.z + element.z);
      *out++ = isInside ? data[corner.offset + element.offset] : 0;
    }
  }

  int64_t depth_, pitch_;
  std::vector<Element> elements_;
  /// The step of depth at which each copy starts.
  Ints chunks_;
  /// The outputs of a row whose windows hold no padding.
  IndexRange interior_;
};

}  // namespace

std::unique_ptr<ConvMethod> makeIm2colConv(const ConvShape& shape, const Image& input, const CpuContext& context) {
  return std::make_unique<Im2colConv>(shape, input, context);
}

}  // namespace onnxfold::cpu
