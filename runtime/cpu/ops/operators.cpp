#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {

const std::vector<CpuOperator>& cpuOperators() {
  static const std::vector<CpuOperator> operators = {
      // Special forms of the products below.
      integerLayerOperator(),
      blockMatMulOperator(),
      attentionPatternOperator(),

      // Products and windows.
      convOperator(),
      convTransposeOperator(),
      matMulOperator(),
      poolOperator(),
      padOperator(),
      resizeOperator(),

      // Elementwise operators, rows, and integers.
      elementwiseOperator(),
      typedElementwiseOperator(),
      gatherOperator(),
      reductionOperator(),
      argOperator(),
      softmaxOperator(),
      layerNormOperator(),
      groupNormOperator(),
      attentionOperator(),
      groupQueryOperator(),
      recurrentOperator(),
      quantizeOperator(),
      dynamicQuantizeOperator(),
      qLinearElementwiseOperator(),
      integerPoolOperator(),
      biasGeluOperator(),
      ropeOperator(),
  };
  return operators;
}

}  // namespace onnxfold::cpu
