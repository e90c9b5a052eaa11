#pragma once

#include <optional>

namespace onnxfold {

/// The cores that the cgroup's quota pays for, if it has one.
std::optional<double> cpuQuota();
/// The cores in the affinity mask.
int allowedCores();

}  // namespace onnxfold
