#pragma once

#include "passes/surgery/overwrite_shapes.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold {

/// Runs the new batch, and its first and last samples on the model as it was. Gives what differs, or nothing.
std::string compareBatches(const BatchChange& change, const VerifyOptions& given);

}  // namespace onnxfold
