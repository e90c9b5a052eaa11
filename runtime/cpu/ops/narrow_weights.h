#pragma once

#include "runtime/cpu/ops/gemm.h"
#include "runtime/cpu/ops/packed_weights.h"

namespace onnxfold::cpu {

/// A constant that is one matrix with these strides, and how it is to be packed.
struct WeightMatrix {
  const Tensor& tensor;
  int64_t rowStride, columnStride;
  const PackedMatrix& packed;
};

/// As `packedWeights`, but a large matrix of floats is held as bfloat16 or float16 if that keeps every bit of it.
/// So it is in many a model that was trained in 16 bits and exported in 32.
WeightPointer narrowestWeights(WeightCache& cache, const WeightMatrix& matrix, const std::string& format,
                               const WeightPacker& packFloats, const CpuContext& context);

}  // namespace onnxfold::cpu
