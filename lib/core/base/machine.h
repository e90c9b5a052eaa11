#pragma once

#include <cstdint>
#include <optional>

namespace onnxfold {

/// The cores that the cgroup's quota pays for, if it has one.
std::optional<double> cpuQuota();
/// The cores in the affinity mask.
int allowedCores();
/// In bytes, if ONNXFOLD_MEMORY_MIB sets one. Throws BadInput if that is no number.
std::optional<double> chosenMemoryLimit();
/// The bytes that this process has mapped; 0 if the system does not say.
uint64_t addressSpaceInUse();

}  // namespace onnxfold
