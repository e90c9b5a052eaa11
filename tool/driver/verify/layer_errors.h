#pragma once

#include "tool/driver/verify/verify.h"

namespace onnxfold {

/// Finds where the second model loses accuracy. A layer ends at a tensor that both models have under one name. It gets
/// exact inputs, and its result is then put into the first model, whose outputs show what that error alone does.
/// This takes a run for each layer and sample. `effort` scales how many of the samples are used: at least one.
std::vector<LayerAccuracy> measureLayers(const Model& first, const Model& second, const Samples& samples,
                                         const VerifyOptions& options, double effort = 1);

}  // namespace onnxfold
