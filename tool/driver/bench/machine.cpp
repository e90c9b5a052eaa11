#include "tool/driver/bench/machine.h"

#include <algorithm>
#include <cstring>
#include <fstream>

#include "core/base/memory.h"
#include "core/base/stopwatch.h"

namespace onnxfold {

std::string cpuName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
#if defined(__aarch64__)
  return "aarch64";
#elif defined(__x86_64__)
  return "x86-64";
#else
  return "unknown";
#endif
}

double measureCopyRate() {
  constexpr size_t kBytes = size_t{128} << 10;
  constexpr int kCopies = 64;
  const AlignedBuffer from(kBytes), to(kBytes);
  std::memset(from.data(), 1, kBytes);
  // Called through a volatile pointer, so that the compiler cannot merge the copies.
  void* (*volatile copy)(void*, const void*, size_t) = std::memcpy;
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Stopwatch watch;
    for (int i = 0; i < kCopies; ++i) copy(to.data(), from.data(), kBytes);
    best = std::max(best, 2.0 * kBytes * kCopies / watch.ms() / 1e6);
  }
  return best;
}

}  // namespace onnxfold
