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
    /// It broadcasts to this shape, which has the same rows as the product.
    Shape scores;
    MaskKind kind;
    float fill = 0;
  };

  /// Each turns an operand's layout into a stack of matrices, [heads…, positions, depth or keys]. All stacks have as
  /// many matrices, in whichever shape.
  Layout stackOfQueries(const Layout& layout) const;
  Layout stackOfKeys(const Layout& layout) const;
  Layout stackOfValues(const Layout& layout) const;
  /// For the result, and for a mask that is broadcast to its scores.
  Layout stackOfRows(Layout layout) const;

  /// The first product's operands, without their constant factors.
  const Value *queries = nullptr, *keys = nullptr;
  /// A FusedMatMul may transpose the keys itself.
  bool keysAreTransposed = true;
  float scale = 1;
  std::vector<Mask> masks;
  /// Of the two products.
  Shape scores, result;
  /// A Reshape on the way may stack the rows of several heads, as `group-queries` does. All matrices are cut to this
  /// height.
  int64_t rows = 0;
};

/// The attention that ends in this MatMul, if all that it reads is available.
std::optional<AttentionPattern> matchAttention(const Node& node, const Lowering& lowering);
/// The order of axes that makes a Transpose of the result a dense view. The last axis stays innermost.
Ints attentionResultOrder(const Value& result);

}  // namespace onnxfold
