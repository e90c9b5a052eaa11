#pragma once

#include "core/ops/tensor_params.h"

namespace onnxfold {

/// What one output of a Resize draws on along one axis. Taps of weight 0 are left out.
struct ResizeTaps {
  static constexpr int64_t kMaxCount = 4;

  int64_t count = 0;
  /// In ascending order, and less than kMaxCount apart.
  int64_t sources[kMaxCount] = {};
  float weights[kMaxCount] = {};
};

/// For each of the `to` outputs of an axis of `from` inputs. Neither for antialiasing nor for a crop.
std::vector<ResizeTaps> resizeFilter(const ResizeParams& params, size_t axis, int64_t from, int64_t to);

}  // namespace onnxfold
