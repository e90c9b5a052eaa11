#include "runtime/backend/window_axis.h"

#include <algorithm>

#include "core/base/checked.h"

namespace onnxfold {
namespace {

/// Those i in [0, count) for which first + i * step lies in [0, size).
IndexRange stepsInside(int64_t first, int64_t step, int64_t count, int64_t size) {
  if (first >= 0 && first + (count - 1) * step < size) return {0, count};
  const int64_t begin = std::min(count, first < 0 ? ceilDiv(-first, step) : 0);
  return {begin, std::clamp(first < size ? ceilDiv(size - first, step) : 0, begin, count)};
}

}  // namespace

IndexRange WindowAxis::tapsInside(int64_t output) const { return stepsInside(source(output, 0), dilation, kernel, in); }

IndexRange WindowAxis::outputsInside(int64_t tap) const { return stepsInside(source(0, tap), stride, out, in); }

bool WindowAxis::hasEmptyWindow() const {
  for (int64_t output = 0; output < out; ++output) {
    if (tapsInside(output).size() == 0) return true;
  }
  return false;
}

}  // namespace onnxfold
