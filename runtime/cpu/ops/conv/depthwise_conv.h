#pragma once

#include "runtime/cpu/kernels/depthwise_kernels.h"
#include "runtime/cpu/ops/conv/conv_method.h"

namespace onnxfold::cpu {

class DepthwiseConv final : public ConvMethod {
 public:
  DepthwiseConv(const ConvShape& shape, const CpuContext& context);

  std::string name() const override;
  int64_t packedSize() const override;
  int64_t scratchPerWorker() const override { return floatsForPointers(shape_.y.kernel); }
  void pack(const float* weights, float* out) const override;
  void run(const ConvBuffers& buffers) const override;

  /// Some channels of one `line` of the result, counted through all images; the tile epilogue is left to the caller.
  /// `rows` has the input row of each of the `taps` that read no padding, at the first of the channels, and is used up.
  void convolveLine(const ConvBuffers& buffers, int64_t line, IndexRange taps, IndexRange channels, const float** rows,
                    int64_t pixelStride) const;
  double nanoseconds() const;

 private:
  ConvShape shape_;
  CpuContext context_;
  DepthwiseKernel kernel_;
};

/// One step for a pointwise convolution of one group, its followers `between`, and the depthwise convolution that
/// alone reads their result. Both have constant weights.
Step lowerExpandedDepthwise(const Node& first, FusedOutput between, const Node& second, const Lowering& lowering,
                            const CpuContext& context);

}  // namespace onnxfold::cpu
