#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {

const std::vector<CpuOperator>& cpuOperators() {
  static const std::vector<CpuOperator> operators = {
      // Products and windows.
      convOperator(),
      convTransposeOperator(),
      matMulOperator(),
      poolOperator(),
      padOperator(),
      resizeOperator(),

      // Elementwise operators, rows, and integers.
      elementwiseOperator(),
  };
  return operators;
}

}  // namespace onnxfold::cpu
