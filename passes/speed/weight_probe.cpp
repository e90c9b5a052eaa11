#include "passes/speed/weight_probe.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace onnxfold::speed {

bool WeightProbe::finds(const Tensor& floats) {
  constexpr size_t kRun = 256, kCheapBytes = 64 << 10;
  if (floats.isLazy() && floats.byteSize() > kCheapBytes && !hasFound_) return false;
  const Tensor held = floats.isLazy() ? floats.materialized() : floats;
  const std::span<const std::byte> bytes = held.bytes();
  const size_t count = held.size(), runs = hasFound_ ? 256 : 8;
  for (size_t start = 0; start < count; start += std::max(kRun, count / runs)) {
    std::array<float, kRun> run{};
    const size_t length = std::min(kRun, count - start);
    std::memcpy(run.data(), &bytes[start * sizeof(float)], length * sizeof(float));
    if (std::ranges::any_of(std::span(run).first(length), isWanted_)) return hasFound_ = true;
  }
  return false;
}

}  // namespace onnxfold::speed
