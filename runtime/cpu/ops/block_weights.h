#pragma once

#include "core/ir/graph.h"

namespace onnxfold::cpu {

/// The weights of a MatMulNBits as a lazy float tensor [columns, depth]. No tensor unless they are constants of 4 or 8
/// bits in plain blocks, whose zero points are packed likewise.
Tensor blockWeightsOf(const Node& node);

}  // namespace onnxfold::cpu
