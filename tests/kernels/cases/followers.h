#pragma once

#include "tests/kernels/harness/kernel_case.h"

namespace onnxfold {

/// Makes `result` an output, after some of what a kernel absorbs: a bias along `channelAxis`, a residual, an
/// activation, and a Concat that has it write with a pitch.
void outputWithFollowers(Trial& trial, const Value& result, int64_t channelAxis);

}  // namespace onnxfold
