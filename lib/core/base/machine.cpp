#include "core/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <fstream>

#include "core/base/cgroup.h"
#include "core/base/error.h"
#include "core/base/memory.h"

namespace onnxfold {

std::optional<double> cpuQuota() {
  static const std::optional<double> cores = cgroupLimits().cores;
  return cores;
}

int allowedCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

uint64_t addressSpaceInUse() {
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

std::optional<double> chosenMemoryLimit() {
  const char* setting = std::getenv("ONNXFOLD_MEMORY_MIB");
  const std::string_view text = setting != nullptr ? setting : "";
  double mebibytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  const bool isNumber = error == std::errc() && end == text.data() + text.size() && std::isfinite(mebibytes);
  require(text.empty() || (isNumber && mebibytes >= 0), "ONNXFOLD_MEMORY_MIB is ", quote(text),
          ", but must be a plain number of MiB");
  return mebibytes > 0 ? std::optional(mebibytes * 0x1p20) : std::nullopt;
}

uint64_t availableMemory() {
  static const uint64_t bytes = [] {
    double least = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    least = std::min(least, cgroupLimits().bytes.value_or(least));
    if (const std::optional<double> chosen = chosenMemoryLimit()) least = std::min(least, *chosen);
    return static_cast<uint64_t>(least);
  }();
  return bytes;
}

}  // namespace onnxfold
