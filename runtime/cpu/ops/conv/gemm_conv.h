#pragma once

#include "runtime/cpu/ops/conv/conv_method.h"

namespace onnxfold::cpu {

/// A convolution as one product per group: pixels by the weights of a window. Methods differ in where the rows lie.
class GemmConv : public ConvMethod {
 public:
  int64_t packedSize() const override { return shape_.groups * matrix_.size(); }
  void pack(const float* weights, float* out) const override;
  void run(const ConvBuffers& buffers) const override;
  bool takesHalves() const override { return true; }

 protected:
  /// With `tapsFirst`, the depth goes through all channels of one tap before the next; else it has ONNX's order.
  GemmConv(const ConvShape& shape, bool tapsFirst, const CpuContext& context);

  /// The left operand for some pixels and one group. Within a block, `scratch` keeps its contents, and `isFirst`
  /// marks the first call.
  virtual GemmRows rowsOf(const Image& input, IndexRange pixels, int64_t group, bool isFirst, float* scratch) const = 0;

  const ConvShape& shape() const { return shape_; }
  int64_t blockRows() const { return split_.blockRows(); }
  bool tapsFirst() const { return tapsFirst_; }

 private:
  void packPanel(const float* weights, int64_t columns, float* out) const;

  ConvShape shape_;
  CpuContext context_;
  bool tapsFirst_;
  /// Of one group.
  PackedMatrix matrix_;
  ProductSplit split_;
};

}  // namespace onnxfold::cpu
