#pragma once

#include "tests/kernels/harness/kernel_case.h"

namespace onnxfold {

/// Sizes are random, but a case keeps its operators and the remainders of its sizes by 4. All its trials thus share
/// their programs, which take PoCL a second each to compile.
struct DeviceCase {
  KernelCase kernel;
  /// Where there is a choice, the method whose name holds this is used.
  std::string method;
};

std::vector<DeviceCase> productCases();
std::vector<DeviceCase> elementwiseCases();
std::vector<DeviceCase> attentionCases();
/// For every GEMM tile. The names of those in float16 and int8 start so.
std::vector<KernelCase> tileCases();

/// A multiple of 4, and a size above 1 that is none.
inline int64_t evenSize(Trial& trial, int64_t most) { return 4 * trial.between(1, most / 4); }
inline int64_t raggedSize(Trial& trial, int64_t most) { return evenSize(trial, most) + trial.between(1, 3); }

/// An input [N, C, H, W] that lies as NHWC.
const Value& imageInput(Trial& trial, const Shape& shape, ElementType type = ElementType::Float);
/// An output that is read as NHWC, so that it needs no copy.
void imageOutput(Trial& trial, const Value& image);

/// Ends the test as skipped where there is no device.
void requireDevice();

}  // namespace onnxfold
