#pragma once

#include "runtime/cpu/ops/context.h"

namespace onnxfold::cpu {

/// All of the below, in the order in which they are asked.
const std::vector<CpuOperator>& cpuOperators();

/// As Backend::makeCopy.
std::unique_ptr<Kernel> makeCpuCopy(const CpuContext& context);

// Special forms of the products and windows below.
CpuOperator integerLayerOperator();
CpuOperator integerPoolOperator();
CpuOperator blockMatMulOperator();
CpuOperator attentionPatternOperator();

// Products and windows.
CpuOperator convOperator();
CpuOperator convTransposeOperator();
CpuOperator matMulOperator();
CpuOperator poolOperator();
CpuOperator padOperator();
CpuOperator resizeOperator();

// Elementwise operators, rows, and integers.
CpuOperator elementwiseOperator();
CpuOperator typedElementwiseOperator();
CpuOperator gatherOperator();
CpuOperator blockGatherOperator();
CpuOperator reductionOperator();
CpuOperator argOperator();
CpuOperator softmaxOperator();
CpuOperator layerNormOperator();
CpuOperator groupNormOperator();
CpuOperator attentionOperator();
CpuOperator groupQueryOperator();
CpuOperator recurrentOperator();
CpuOperator quantizeOperator();
CpuOperator dynamicQuantizeOperator();
CpuOperator qLinearElementwiseOperator();
CpuOperator biasGeluOperator();
CpuOperator ropeOperator();

}  // namespace onnxfold::cpu
