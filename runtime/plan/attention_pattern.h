#pragma once

#include <optional>

#include "runtime/backend/backend.h"
#include "runtime/backend/mask_kind.h"

namespace onnxfold {

/// Attention that is written out: MatMul, scales, masks, Softmax, MatMul. It is matched backwards from the second
/// MatMul. The steps that were made for the nodes before are dropped, as nothing reads them.
struct AttentionPattern {
  static constexpr size_t kMaxMasks = 3;

  struct Mask {
    const Value* value;
    /// It broadcasts to this shape, which has as many matrices as the product.
    Shape scores;
    MaskKind kind;
    float fill = 0;
  };

  /// The first MatMul, and its operands without their constant factors. The keys are transposed.
  const Node* product = nullptr;
  const Value *queries = nullptr, *keys = nullptr;
  float scale = 1;
  std::vector<Mask> masks;
};

/// The attention that ends in this MatMul, if all that it reads is available.
std::optional<AttentionPattern> matchAttention(const Node& node, const Lowering& lowering);
/// The order of axes that makes a Transpose of the result a dense view. The last axis stays innermost.
Ints attentionResultOrder(const Value& result);

}  // namespace onnxfold
