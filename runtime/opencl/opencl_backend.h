#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/backend/backend.h"
#include "runtime/backend/runner.h"

namespace onnxfold {

struct OpenClDeviceInfo {
  std::string name, platform, version, driver;
  bool isGpu = false, isDefault = false;
  int computeUnits = 0;
  uint64_t memoryBytes = 0;
};

/// In the order that --device counts. Throws Unsupported, saying what is missing, if there is none.
std::vector<OpenClDeviceInfo> openClDevices();
std::unique_ptr<Backend> makeOpenClBackend(const RuntimeOptions& options);
/// Whether the backend has a kernel for some form of the operator.
bool hasOpenClKernel(Op op);
/// The device's rate of fused multiply-adds in GFLOP/s, measured now.
double measureOpenClPeak(int device);

}  // namespace onnxfold
