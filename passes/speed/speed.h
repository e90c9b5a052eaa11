#pragma once

#include "passes/match/arithmetic.h"

/// Exact rewrites that save time, and may add nodes. docs/performance.md has what each was measured to give.
namespace onnxfold::speed {

using namespace match;
using namespace pattern;
// Here these are the types, not the operators.
using onnxfold::Range, onnxfold::Shape;

/// Less arithmetic, in any runtime.
Pass zeroTinyWeightsPass();
Pass dropDeadChannelsPass();
Pass pushSlicesPass();
Pass mergeBranchesPass();
Pass swapResamplingPass();
Pass cascadePoolsPass();
Pass groupQueriesPass();
Pass shareMaskWorkPass();

/// Better kernels, for the targets that enable them.
Pass padChannelsPass();
Pass padDepthwisePass();
Pass upsampledConvsPass();
Pass cubicAsProductsPass();
Pass conv1dAs2dPass();
Pass keepBlockedLayoutPass();
Pass avoidSkipNormPass();
Pass winogradPass();

}  // namespace onnxfold::speed
