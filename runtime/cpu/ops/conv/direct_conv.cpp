#include <algorithm>

#include "core/base/checked.h"
#include "runtime/cpu/ops/conv/gemm_conv.h"
#include "runtime/cpu/ops/conv/window_table.h"

namespace onnxfold::cpu {
namespace {

int64_t extentOf(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

IndexRange unpaddedOutputs(const WindowAxis& axis) {
  return {axis.outputsInside(0).begin, axis.outputsInside(axis.kernel - 1).end};
}

/// The tiles find each float of a window at a fixed distance from its corner, so no window is ever gathered. A block
/// of pixels that touches the padding reads a patch in place of the input: the few input rows under it, with zeros at
/// their ends. The patch has a line for each row of a window; along it lie the block's runs, one after the other.
class DirectConv final : public GemmConv {
 public:
  DirectConv(const ConvShape& shape, const Image& input, const CpuContext& context)
      : GemmConv(shape, input.channelStride == 1, context),
        planes_(tapsFirst() ? 1 : shape.inChannels),
        pixelSize_(shape.inChannels / planes_),
        insideZ_(unpaddedOutputs(shape.z)),
        insideY_(unpaddedOutputs(shape.y)),
        insideX_(unpaddedOutputs(shape.x)) {
    const int64_t runs = std::min(blockRows(), ceilDiv(blockRows(), shape.x.out) + 1);
    linePitch_ = (blockRows() * shape.x.stride + runs * extentOf(shape.x)) * pixelSize_;
    planePitch_ = shape.z.kernel * shape.y.kernel * linePitch_;
    const int64_t taps = shape.taps(), channels = shape.groupInputs();
    requireRoomFor(taps * channels * 4 * sizeof(int64_t));
    for (int64_t k = 0; k < taps * channels; ++k) {
      const int64_t tap = tapsFirst() ? k / channels : k % taps, channel = tapsFirst() ? k % channels : k / taps;
      const int64_t line = tap / shape.x.kernel, x = tap % shape.x.kernel * shape.x.dilation;
      inputSteps_.push_back(channel * input.channelStride + line / shape.y.kernel * shape.z.dilation * input.zStride +
                            line % shape.y.kernel * shape.y.dilation * input.yStride + x * input.xStride);
      patchSteps_.push_back(channel * patchChannelStride() + line * linePitch_ + x * pixelSize_);
    }
  }

  std::string name() const override { return tapsFirst() ? "direct" : "direct from NCHW"; }
  int64_t scratchPerWorker() const override { return floatsForPointers(blockRows()) + planes_ * planePitch_; }

 private:
  int64_t patchChannelStride() const { return tapsFirst() ? 1 : planePitch_; }

  GemmRows rowsOf(const Image& input, IndexRange pixels, int64_t group, bool isFirst, float* scratch) const override {
    const auto holds = [](IndexRange range, int64_t first, int64_t last) {
      return first >= range.begin && last < range.end;
    };
    bool isInside = true;
    forEachRun(shape(), pixels, [&](const PixelRun& run) {
      isInside = isInside && holds(insideZ_, run.z, run.z) && holds(insideY_, run.y, run.y) &&
                 holds(insideX_, run.x.begin, run.x.end - 1);
    });
    const float** corners = asPointers(scratch);
    if (isFirst && isInside) pointIntoInput(input, pixels, corners);
    if (isFirst && !isInside) fillPatch(input, pixels, scratch + floatsForPointers(blockRows()), corners);
    return {.table = corners,
            .offset = group * shape().groupInputs() * (isInside ? input.channelStride : patchChannelStride()),
            .depth = std::ssize(inputSteps_),
            .steps = isInside ? inputSteps_.data() : patchSteps_.data()};
  }

  void pointIntoInput(const Image& input, IndexRange pixels, const float** corners) const {
    const ConvShape& s = shape();
    forEachRun(shape(), pixels, [&](const PixelRun& run) {
      const float* row = input.data + run.image * input.imageStride + s.z.source(run.z, 0) * input.zStride +
                         s.y.source(run.y, 0) * input.yStride;
      for (int64_t x = run.x.begin; x < run.x.end; ++x) *corners++ = row + s.x.source(x, 0) * input.xStride;
    });
  }

  void fillPatch(const Image& input, IndexRange pixels, float* patch, const float** corners) const {
    const ConvShape& s = shape();
    forEachRun(shape(), pixels, [&](const PixelRun& run) {
      const IndexRange columns{s.x.source(run.x.begin, 0), s.x.source(run.x.end - 1, s.x.kernel - 1) + 1};
      float* line = patch;
      for (int64_t plane = 0; plane < planes_; ++plane) {
        const float* image = input.data + run.image * input.imageStride + plane * input.channelStride;
        for (int64_t tapZ = 0; tapZ < s.z.kernel; ++tapZ) {
          for (int64_t tapY = 0; tapY < s.y.kernel; ++tapY, line += linePitch_) {
            const int64_t z = s.z.source(run.z, tapZ), y = s.y.source(run.y, tapY);
            const bool exists = s.z.contains(z) && s.y.contains(y);
            copyPadded(exists ? image + z * input.zStride + y * input.yStride : nullptr, input.xStride, columns, line);
          }
        }
      }
      for (int64_t x = 0; x < run.x.size(); ++x) *corners++ = patch + x * s.x.stride * pixelSize_;
      patch += columns.size() * pixelSize_;
    });
  }

  /// Some pixels of a row, with zeros for those outside of it. A null row is all padding.
  void copyPadded(const float* row, int64_t xStride, IndexRange columns, float* out) const {
    const int64_t begin = std::clamp<int64_t>(0, columns.begin, columns.end);
    const int64_t end = row ? std::clamp(shape().x.in, begin, columns.end) : begin;
    out = std::fill_n(out, (begin - columns.begin) * pixelSize_, 0.0F);
    if (xStride == pixelSize_ && begin < end) {
      out = std::copy_n(row + begin * xStride, (end - begin) * pixelSize_, out);
    } else {
      for (int64_t x = begin; x < end; ++x) out = std::copy_n(row + x * xStride, pixelSize_, out);
    }
    std::fill_n(out, (columns.end - end) * pixelSize_, 0.0F);
  }

  /// An input of planes has pixels of one float; one of pixels has a single plane.
  int64_t planes_, pixelSize_;
  /// The outputs whose windows hold no padding.
  IndexRange insideZ_, insideY_, insideX_;
  int64_t linePitch_ = 0, planePitch_ = 0;
  /// From a window's corner to each step of depth.
  Ints inputSteps_, patchSteps_;
};

}  // namespace

std::unique_ptr<ConvMethod> makeDirectConv(const ConvShape& shape, const Image& input, const CpuContext& context) {
  // A patch holds the gaps between and within windows too.
  constexpr int64_t kWidestGap = 8;
  if (shape.x.dilation > kWidestGap || shape.x.stride > shape.x.kernel + kWidestGap) return nullptr;
  if (input.channelStride != 1 && input.xStride != 1 && shape.x.in > 1) return nullptr;
  return std::make_unique<DirectConv>(shape, input, context);
}

}  // namespace onnxfold::cpu
