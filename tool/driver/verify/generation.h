#pragma once

#include "tool/driver/run/decoding.h"
#include "tool/driver/verify/comparison.h"

namespace onnxfold {

/// Decodes greedily from the prompt, each model with its own cache, and puts the tokens into the result.
/// With `comparesTensors` each step is also compared as a sample, on the first model's cache; false if one differs.
/// Throws BadInput if the first model does not take a step.
bool compareGeneration(Comparison& comparison, const KvCache& cache, const Sample& prompt, int steps,
                       bool comparesTensors, VerifyResult& result);

}  // namespace onnxfold
