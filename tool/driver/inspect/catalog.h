#pragma once

#include "tool/driver/inspect/inspect_result.h"

/// What this build and this machine offer.
namespace onnxfold {

std::vector<PassSummary> listPasses();
/// From the backends' kernel tables, sorted by domain and name.
std::vector<OperatorKernels> listKernels();
DeviceList listDevices();

}  // namespace onnxfold
