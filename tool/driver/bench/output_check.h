#pragma once

#include "io/onnx/model_file.h"
#include "tool/driver/bench/bench_result.h"

namespace onnxfold {

/// Checks the outputs of a timed runner, whose fastest kernels no verification uses: against the reference kernels
/// where that is quick, and else against the CPU backend's direct ones.
OutputCheck checkTimedOutputs(const LoadedModel& loaded, const RuntimeOptions& timed, const Feed& feed,
                              const std::vector<Datum>& outputs);

}  // namespace onnxfold
