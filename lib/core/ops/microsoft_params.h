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

/// GroupQueryAttention. Row b of the batch has lengths[b] + 1 keys, of which the new ones are the last, or in a prompt
/// the first.
struct GroupQueryParams {
  enum Input : size_t { Queries, Keys, Values, PastKeys, PastValues, Lengths, Total, Cosines, Sines, Positions, Bias };

  static std::optional<GroupQueryParams> read(const OpView& view);

  int64_t heads = 1, keyValueHeads = 1;
  std::optional<float> scale;
  float softcap = 0;
  /// How many keys a query sees, its own included; -1 for all.
  int64_t window = -1;
  bool rotates = false, interleaved = false;
  /// It has an attribute or an input besides these, such as a sink or a quantized cache.
  bool isExtended = false;
};

/// GatherBlockQuantized.
struct BlockGatherParams {
  static std::optional<BlockGatherParams> read(const OpView& view);

  int64_t gatherAxis = 0, blockAxis = 1, blockSize = 128;
  /// Above 1, each uint8 of the data and the zero points holds so many numbers of the last axis.
  int64_t perByte = 1;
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
