#include "core/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/memory.h"

namespace onnxfold {
namespace {

std::string readSmallFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> text{};
  const size_t size = std::fread(text.data(), 1, text.size(), file);
  std::fclose(file);
  return {text.data(), size};
}

/// A setting of this process's cgroup and of each one above it, since all of them bind.
std::vector<std::string> cgroupSettings(std::string_view name) {
  std::string group;
  for (const std::string& line : split(readSmallFile("/proc/self/cgroup"), '\n')) {
    if (line.starts_with("0::/") && line.size() > 4) group = line.substr(3);
  }
  std::vector<std::string> settings;
  for (;; group.resize(group.rfind('/'))) {
    settings.push_back(readSmallFile(cat("/sys/fs/cgroup", group, '/', name)));
    if (group.empty()) return settings;
  }
}

/// 0 for "max" and for a file that is missing.
double leadingNumber(const std::string& text) { return std::strtod(text.c_str(), nullptr); }

}  // namespace

std::optional<double> cpuQuota() {
  std::vector<std::string> settings = cgroupSettings("cpu.max");
  settings.push_back(cat(readSmallFile("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"), ' ',
                         readSmallFile("/sys/fs/cgroup/cpu/cpu.cfs_period_us")));
  std::optional<double> least;
  for (const std::string& setting : settings) {
    const double quota = leadingNumber(setting);
    const double period = leadingNumber(split(setting, ' ').back());
    if (quota > 0 && period > 0) least = std::min(least.value_or(quota / period), quota / period);
  }
  return least;
}

int allowedCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

uint64_t addressSpaceInUse() {
  return static_cast<uint64_t>(leadingNumber(readSmallFile("/proc/self/statm"))) * sysconf(_SC_PAGESIZE);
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
    std::vector<std::string> settings = cgroupSettings("memory.max");
    settings.push_back(readSmallFile("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    for (const std::string& setting : settings) {
      if (leadingNumber(setting) > 0) least = std::min(least, leadingNumber(setting));
    }
    if (const std::optional<double> chosen = chosenMemoryLimit()) least = std::min(least, *chosen);
    return static_cast<uint64_t>(least);
  }();
  return bytes;
}

}  // namespace onnxfold
