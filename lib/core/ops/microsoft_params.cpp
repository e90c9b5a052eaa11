#include "core/ops/microsoft_params.h"

namespace onnxfold {

std::optional<MsAttentionParams> MsAttentionParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  MsAttentionParams params;
  params.heads = attributes.getInt("num_heads");
  require(params.heads > 0, "num_heads must be positive, not ", params.heads);
  if (const float scale = attributes.getFloat("scale", 0); scale != 0) params.scale = scale;
  params.causal = attributes.getFlag("unidirectional", false);
  params.maskValue = attributes.getFloat("mask_filter_value", -10000);
  params.hiddenSizes = attributes.getInts("qkv_hidden_sizes");
  require(params.hiddenSizes.empty() || params.hiddenSizes.size() == 3, "qkv_hidden_sizes must have 3 elements");
  params.rotates = attributes.getFlag("do_rotary", false);
  params.sharesCache = attributes.getFlag("past_present_share_buffer", false);
  return params;
}

std::optional<EmbedParams> EmbedParams::read(const OpView& view) {
  return EmbedParams{view.attributes().getFloat("epsilon", 1e-12F)};
}

std::optional<BlockWeightParams> BlockWeightParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  const BlockWeightParams params{attributes.getInt("K"), attributes.getInt("N"), attributes.getInt("bits", 4),
                                 attributes.getInt("block_size")};
  require(params.depth > 0 && params.columns > 0 && params.blockSize > 0, "K, N and block_size must be positive");
  return params;
}

std::optional<QLinearLeakyReluParams> QLinearLeakyReluParams::read(const OpView& view) {
  return QLinearLeakyReluParams{view.attributes().getFloat("alpha", 0.01F)};
}

}  // namespace onnxfold
