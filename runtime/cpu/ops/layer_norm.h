#pragma once

#include "runtime/cpu/ops/context.h"
#include "runtime/cpu/ops/operands.h"

namespace onnxfold::cpu {

/// One step for a layer or RMS normalization that is spelled in small operators, if `node` is its first ReduceMean.
std::optional<Step> lowerWrittenOutNorm(const Node& node, const Lowering& lowering, const CpuContext& context);

}  // namespace onnxfold::cpu
