#pragma once

#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

/// Conversions between float16 and float.
struct HalfKernels {
  void (*widen)(const void* from, void* to, int64_t count);
  void (*narrow)(const void* from, void* to, int64_t count);
  /// To float16 and to bfloat16. Each gives whether widening restores every bit.
  bool (*narrowExactly)(const void* from, void* to, int64_t count);
  bool (*truncateExactly)(const void* from, void* to, int64_t count);
};

const HalfKernels& halfKernels(Isa isa);

}  // namespace onnxfold::cpu
