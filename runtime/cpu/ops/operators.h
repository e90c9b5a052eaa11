#pragma once

#include "runtime/cpu/ops/context.h"

namespace onnxfold::cpu {

/// All of the below, in the order in which they are asked.
const std::vector<CpuOperator>& cpuOperators();

/// As Backend::makeCopy.
std::unique_ptr<Kernel> makeCpuCopy(const CpuContext& context);

// Products and windows.
CpuOperator convOperator();
CpuOperator convTransposeOperator();
CpuOperator matMulOperator();
CpuOperator poolOperator();
CpuOperator padOperator();
CpuOperator resizeOperator();

// Elementwise operators, rows, and integers.
CpuOperator elementwiseOperator();

}  // namespace onnxfold::cpu
