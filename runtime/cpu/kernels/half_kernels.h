#pragma once

#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

/// Kernels that read or write float16.
struct HalfKernels {
  static constexpr int64_t kPanel = 64;

  void (*widen)(const void* from, void* to, int64_t count);
  void (*narrow)(const void* from, void* to, int64_t count);
  /// sums[column] += row[step] * panel[step * kPanel + column], for kPanel columns.
  void (*addRowTimesPanel)(const float* row, int64_t depth, const uint16_t* panel, float* sums);
};

const HalfKernels& halfKernels(Isa isa);

}  // namespace onnxfold::cpu
