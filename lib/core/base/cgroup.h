#pragma once

#include <optional>
#include <string>

namespace onnxfold {

/// The tightest limits of a process's cgroup and of those above it, in cgroup v1 or v2.
struct CgroupLimits {
  std::optional<double> cores, bytes;
};

/// `process` is the process's folder in /proc.
CgroupLimits cgroupLimits(const std::string& process = "/proc/self");

}  // namespace onnxfold
