#pragma once

#include <string>

namespace onnxfold {

/// The processor's model name, or else its architecture.
std::string cpuName();
/// Bytes read plus bytes written per second by one core that copies within its cache, in GB/s, measured now.
double measureCopyRate();

}  // namespace onnxfold
