#pragma once

#include "runtime/cpu/kernels/gemm_kernels.h"
#include "runtime/cpu/ops/context.h"

namespace onnxfold::cpu {

/// Follows the name of a method whose weights stay float16.
inline constexpr const char* kHalfWeightsNote = ", float16 weights";

/// Fills `out` from a tensor's elements as floats. These may lie at any address, so only vector loads and memcpy
/// may read them.
using WeightPacker = std::function<void(const float* source, float* out)>;

/// The `size` floats that `pack` makes of a constant, computed once per model and format.
const float* packedWeights(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                           const WeightPacker& pack);
/// The same for a packer that only moves elements: float16 stays float16.
WeightPointer rearrangedWeights(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                                const WeightPacker& pack);
/// The `size` float16 that `pack` writes, computed once per model and format.
WeightPointer packedHalves(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                           const std::function<void(uint16_t* out)>& pack);

/// A kernel's scratch: some floats that all workers share, and some for each.
class Workspace {
 public:
  Workspace() = default;
  Workspace(int64_t sharedFloats, int64_t workerFloats, const CpuContext& context);

  size_t bytes() const { return (shared_ + perWorker_ * workers_) * sizeof(float); }
  void bind(const Binding& scratch) { data_ = bytes() > 0 ? scratch.host<float>() : nullptr; }
  float* shared() const { return data_; }
  float* of(int worker) const { return data_ + shared_ + worker * perWorker_; }

 private:
  float* data_ = nullptr;
  int64_t shared_ = 0, perWorker_ = 0, workers_ = 0;
};

/// The floats that a table of pointers takes in a Workspace, up to a whole cache line.
int64_t floatsForPointers(int64_t count);
inline const float** asPointers(float* scratch) { return reinterpret_cast<const float**>(scratch); }

}  // namespace onnxfold::cpu
