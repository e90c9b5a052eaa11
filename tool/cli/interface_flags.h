#pragma once

#include "passes/surgery/surgery.h"
#include "tool/cli/flag.h"

namespace onnxfold::tool {

/// The flags of `optimize` that change the names, types and formats of inputs and outputs.
std::vector<Flag> interfaceFlags(SurgeryOptions& options);

}  // namespace onnxfold::tool
