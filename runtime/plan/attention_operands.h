#pragma once

#include "core/ops/nn_params.h"
#include "runtime/backend/backend.h"

/// The attention operators in the forms that `expand` leaves, which are those that tuned kernels take.
namespace onnxfold {

/// [batch, heads, positions, depth], also of a tensor that is [batch, positions, heads * depth].
Layout byHeads(const Layout& layout, int64_t heads);
/// Such keys or values with one more axis, along which each head serves neighbouring heads of the queries.
Layout sharedByHeads(Layout layout, int64_t queryHeads);
bool splitsIntoHeads(const Value& value, int64_t heads);

/// Those of an Attention or a MultiHeadAttention. Missing ones are null.
struct AttentionOperands {
  explicit AttentionOperands(const Node& node);

  int64_t pastLength() const { return pastKeys != nullptr ? shapeOf(*pastKeys)[2] : 0; }
  /// [batch, heads, queries, all keys].
  Shape scoresShape() const;
  float scale() const;

  AttentionParams params;
  const Value *queries, *keys, *values, *mask, *pastKeys, *pastValues;
};

/// Each says why tuned kernels do not take the node, or nothing.
std::string refuseAttentionOperator(const Node& node);
std::string refuseGroupQueryAttention(const Node& node);

}  // namespace onnxfold
