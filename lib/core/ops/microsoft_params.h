#pragma once

#include "core/ops/op_view.h"

/// Parameters of the com.microsoft operators that have no standard counterpart.
namespace onnxfold {

/// Attention, QAttention and MultiHeadAttention.
struct MsAttentionParams {
  static std::optional<MsAttentionParams> read(const OpView& view);

  int64_t heads = 1;
  std::optional<float> scale;
  bool causal = false;
  /// Added to the scores of masked keys.
  float maskValue = -10000;
  /// The widths of the projected query, key and value; empty if they are equal.
  Ints hiddenSizes;
  /// It uses a rotary embedding, or a cache that is updated in place.
  bool rotates = false, sharesCache = false;
};

/// EmbedLayerNormalization.
struct EmbedParams {
  static std::optional<EmbedParams> read(const OpView& view);

  float epsilon = 1e-12F;
};

/// MatMulNBits.
struct BlockWeightParams {
  static std::optional<BlockWeightParams> read(const OpView& view);

  int64_t depth = 0, columns = 0, bits = 4, blockSize = 0;
};

struct QLinearLeakyReluParams {
  static std::optional<QLinearLeakyReluParams> read(const OpView& view);

  float alpha = 0.01F;
};

}  // namespace onnxfold
