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
  /// Output pixels that follow each other in one row of one image.
  struct PixelRun {
    int64_t image, z, y;
    IndexRange x;
    /// The place of the first one in its block.
    int64_t row;
  };

  /// With `tapsFirst`, the depth goes through all channels of one tap before the next; else it has ONNX's order.
  GemmConv(const ConvShape& shape, bool tapsFirst, const CpuContext& context);

  /// The left operand for some pixels and one group. Within a block, `scratch` keeps its contents, and `isFirst`
  /// marks the first call.
  virtual GemmRows rowsOf(const Image& input, IndexRange pixels, int64_t group, bool isFirst, float* scratch) const = 0;

  template <class Visit>
  void forEachRun(IndexRange pixels, const Visit& visit) const {
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const int64_t line = pixel / shape_.x.out, x = pixel % shape_.x.out, plane = line / shape_.y.out;
      const int64_t count = std::min(shape_.x.out - x, pixels.end - pixel);
      visit(PixelRun{
          plane / shape_.z.out, plane % shape_.z.out, line % shape_.y.out, {x, x + count}, pixel - pixels.begin});
      pixel += count;
    }
  }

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
