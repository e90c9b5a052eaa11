#include "core/ops/microsoft_params.h"

#include "core/base/checked.h"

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

std::optional<GroupQueryParams> GroupQueryParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  GroupQueryParams params{attributes.getInt("num_heads"), attributes.getInt("kv_num_heads")};
  require(params.heads > 0 && params.heads <= INT32_MAX && params.keyValueHeads > 0 &&
              params.heads % params.keyValueHeads == 0,
          "num_heads is ", params.heads, ", but must be a multiple of kv_num_heads, which is ", params.keyValueHeads);
  if (const float scale = attributes.getFloat("scale", 0); scale != 0) params.scale = scale;
  params.softcap = attributes.getFloat("softcap", 0);
  params.window = std::max<int64_t>(attributes.getInt("local_window_size", -1), -1);
  params.rotates = attributes.getFlag("do_rotary", false);
  params.interleaved = attributes.getFlag("rotary_interleaved", false);
  params.isExtended = view.inputCount() > Bias + 1 || attributes.getInt("smooth_softmax", 0) > 0 ||
                      attributes.getInt("qk_output", 0) != 0 || attributes.getInt("kv_cache_bit_width", 0) != 0 ||
                      attributes.getInt("causal", 1) != 1 || attributes.getInt("sliding_window_cache", 0) != 0;
  return params;
}

std::optional<BlockGatherParams> BlockGatherParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  const std::optional<int64_t> rank = view.input(0).rank();
  if (!rank) return std::nullopt;
  const int64_t bits = attributes.getInt("bits", 4), block = attributes.getInt("block_size", 128);
  require(bits == 2 || bits == 4 || bits == 8, "bits is ", bits, ", but must be 2, 4 or 8");
  require(block > 0, "block_size is ", block, ", but must be positive");
  return BlockGatherParams{normalizeAxis(attributes.getInt("gather_axis", 0), *rank),
                           normalizeAxis(attributes.getInt("quantize_axis", 1), *rank), block,
                           view.input(0).type == ElementType::UInt8 ? 8 / bits : 1};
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
