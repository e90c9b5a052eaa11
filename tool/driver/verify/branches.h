#pragma once

#include "tool/driver/verify/comparison.h"

/// What becomes of the branches and thresholds that no sample reaches.
namespace onnxfold {

/// How to make the first model take a branch, and the second one its counterpart. Nothing if that has none.
std::optional<std::pair<RunOverrides, RunOverrides>> overridesToEnter(const Graph& branch, ComparedModel& first);

/// Adds them to the result's caveats and notes. Gives one at which the models are known to be unlike, or nothing.
std::string reportUnreached(Comparison& comparison, VerifyResult& result);

}  // namespace onnxfold
