#pragma once

#include "flow/verify/contestant.h"
#include "flow/verify/verify_result.h"

/// What becomes of the branches and thresholds that no sample reaches.
namespace onnxfold {

/// How to make the first model take a branch, and the second one its twin. Nothing if that has none.
std::optional<std::pair<Steering, Steering>> steerInto(const Graph& branch, const Coverage& coverage,
                                                       const Model& second);

/// Adds them to the result's caveats and notes. Gives one of the branches that the other model has no twin for, if any.
std::string reportUnreached(Contestant& first, Contestant& second, VerifyResult& result);

}  // namespace onnxfold
