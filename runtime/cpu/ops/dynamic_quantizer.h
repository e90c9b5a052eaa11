#pragma once

#include <array>

#include "runtime/cpu/ops/context.h"

namespace onnxfold::cpu {

/// DynamicQuantizeLinear: floats become unsigned bytes, over their own range with 0.
class DynamicQuantizer {
 public:
  struct Result {
    float scale;
    uint8_t zero;
  };

  explicit DynamicQuantizer(const CpuContext& context) : context_(context), ranges_(context.pool.threads()) {}

  Result quantize(std::span<const float> in, uint8_t* out);

 private:
  using Bounds = std::array<float, 2>;

  Bounds findRange(std::span<const float> in);

  CpuContext context_;
  /// One per worker.
  std::vector<Bounds> ranges_;
};

}  // namespace onnxfold::cpu
