#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

/// The conservative target takes no fused operator.
inline constexpr unsigned kForFusingTargets = kForStandard | kForOnnxRuntime;

Pass fuseActivationsPass();
Pass fuseLeakyReluPass();
Pass fusePReluPass();
Pass fuseSoftplusPass();
Pass fuseSwishPass();
Pass fuseNormsPass();
Pass fuseGroupNormPass();
Pass fuseReductionsPass();
Pass fuseBlocksPass();
Pass fuseAttentionPass();
Pass fuseRotaryPass();
Pass fuseUpsamplingPass();
Pass fuseLpNormPass();
Pass fuseCellsPass();

}  // namespace onnxfold
