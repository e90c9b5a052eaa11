#pragma once

#include "runtime/opencl/ops/gemm.h"

namespace onnxfold::opencl {

/// F(4x4, 3x3) for a float convolution of one group with constant weights, as one candidate per GEMM tile; none if
/// it cannot be used. `conv` is the same convolution as an implicit GEMM.
std::vector<Candidate> winogradCandidates(const StepBuilder& step, const Gemm& conv, const Tensor& weights);
/// Whether the first of those is likely to beat the implicit GEMM.
bool prefersWinograd(const Gemm& conv, const Context& context);

}  // namespace onnxfold::opencl
