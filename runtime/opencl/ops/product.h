#pragma once

#include "runtime/opencl/ops/gemm.h"

namespace onnxfold::opencl {

/// The inputs of a convolution or a matrix product of any element type, by role. Missing ones are null.
struct Product {
  explicit Product(const Node& node);

  bool isQuantized() const { return quantized_; }
  /// Why the types, scales or zero points fit no kernel, or nothing. B's may be one per column.
  std::string refuse(int64_t columns) const;
  /// B's as [groups, columns / groups]. Nothing for floats.
  std::optional<ZeroPoints> readZeroPoints(StepBuilder& step, int64_t groups, int64_t columns) const;
  Epilogue emptyEpilogue() const { return Epilogue(isQuantized() ? "int" : "float"); }
  /// Bias, scaling and what follows. `perColumn` is the shape under which a vector of all columns broadcasts to the
  /// result, and `biasShape` the bias's.
  Epilogue finishEpilogue(EpilogueBuilder& builder, const GemmParams& params, const Shape& perColumn,
                          const Shape& biasShape) const;

  const Value *a = nullptr, *b = nullptr, *bias = nullptr, *result = nullptr;
  const Value *aScale = nullptr, *bScale = nullptr, *resultScale = nullptr;
  const Value *aZero = nullptr, *bZero = nullptr, *resultZero = nullptr;
  /// FusedConv's, added before the activation.
  const Value* addend = nullptr;

 private:
  bool quantized_ = true;
};

}  // namespace onnxfold::opencl
