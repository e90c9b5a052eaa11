#pragma once

#include "runtime/cpu/ops/fused_output.h"
#include "runtime/cpu/ops/gemm.h"
#include "runtime/cpu/ops/packed_weights.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {

struct ConvShape : WindowShape {
  int64_t groupInputs() const { return inChannels / groups; }
  int64_t groupOutputs() const { return outChannels / groups; }
  double multiplyAdds() const { return static_cast<double>(outPixels()) * outChannels * groupInputs() * taps(); }
  bool isDepthwise() const { return groups > 1 && groups == inChannels && groups == outChannels && isFlat(); }
  /// Whether each pixel of the result comes from the same pixel of the input alone.
  bool isPointwise() const;
  bool dividesIntoGroups() const { return groups > 0 && inChannels % groups == 0 && outChannels % groups == 0; }

  int64_t groups = 1;
};

/// Of a Conv or FusedConv.
ConvShape convShapeOf(const Node& node);
FusedOutput convOutputOf(const Node& node, const Lowering& lowering, const CpuContext& context);

/// The memory of one run. The result's rows are its pixels.
struct ConvBuffers {
  Image input;
  WeightPointer weights;
  const FusedOutput* output = nullptr;
  Workspace workspace;
};

/// One way to compute a convolution.
class ConvMethod {
 public:
  virtual ~ConvMethod() = default;

  /// For profiles. With the shape of the weights and the number of groups, it determines how they are packed.
  virtual std::string name() const = 0;
  /// In floats.
  virtual int64_t packedSize() const = 0;
  virtual int64_t scratchPerWorker() const = 0;
  /// A WeightPacker that allocates nothing.
  virtual void pack(const float* weights, float* out) const = 0;
  virtual void run(const ConvBuffers& buffers) const = 0;

  /// Whether `pack` only moves the weights, and `run` also takes them as float16.
  virtual bool takesHalves() const { return false; }

  WeightPointer packOnce(WeightCache& cache, const Tensor& weights, int64_t groups) const;
};

// The input's channels are contiguous, unless a method says otherwise.

/// A plain product. The input's pixels are `pitch` apart, and each gives one of the result.
std::unique_ptr<ConvMethod> makePointwiseConv(const ConvShape& shape, int64_t pitch, const CpuContext& context);
/// Any convolution, as a product whose rows are found through a table of addresses.
std::unique_ptr<ConvMethod> makeIndirectConv(const ConvShape& shape, const CpuContext& context);
/// For few input channels, as in a first layer: reads single floats where they lie, in planes or in pixels. Null if the
/// input lies in neither, or if its windows are too far apart.
std::unique_ptr<ConvMethod> makeDirectConv(const ConvShape& shape, const Image& input, const CpuContext& context);
std::unique_ptr<ConvMethod> makeDepthwiseConv(const ConvShape& shape, const CpuContext& context);
/// Null where it does not apply, or would not be faster.
std::unique_ptr<ConvMethod> makeWinogradConv(const ConvShape& shape, const CpuContext& context);
/// ConvTranspose of up to two spatial axes. Pads crop the result, and may be negative.
std::unique_ptr<ConvMethod> makeTransposedConv(const ConvShape& shape, const CpuContext& context);

/// About how long one core takes to pack so many weights into new memory.
inline double packingNanoseconds(int64_t floats) { return static_cast<double>(floats); }

}  // namespace onnxfold::cpu
