#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {

const std::vector<CpuOperator>& cpuOperators() {
  static const std::vector<CpuOperator> operators = {
      // Special forms of the products and windows below.
      integerLayerOperator(),
      integerPoolOperator(),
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
      blockGatherOperator(),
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
      biasGeluOperator(),
      ropeOperator(),
  };
  return operators;
}

}  // namespace onnxfold::cpu
