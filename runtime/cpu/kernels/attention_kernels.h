#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "runtime/backend/mask_kind.h"
#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

struct AttentionMask {
  MaskKind kind = MaskKind::Add;
  float fill = 0;
  const void* data = nullptr;
  /// In elements. That of the queries is 0 or 1, unless the block is thin.
  int64_t queryStride = 0, keyStride = 0;
};

/// The keys or the values of one head, with any strides.
struct HeadMatrix {
  const float* data = nullptr;
  int64_t keyStride = 0, depthStride = 1, depth = 0;
};

/// softmax(masks(scale * queries * keysᵀ)) * values, for a few queries of one head.
struct AttentionBlock {
  static constexpr int64_t kMaxQueries = 64, kMaxThinQueries = 8;
  /// The scores of at most this many keys exist at a time.
  static constexpr int64_t kMaxKeys = 96;

  static constexpr int64_t scratchFloats(int64_t keyDepth, int64_t valueDepth) {
    return kMaxQueries * (keyDepth + valueDepth + kMaxKeys + 3);
  }

  /// Too few queries to fill the lanes of a vector, as in a step of decoding.
  bool isThin() const { return queryCount <= kMaxThinQueries && keys.depthStride == 1 && values.depthStride == 1; }
  int64_t seenKeys() const { return causalOffset < 0 ? keyCount : std::min(keyCount, causalOffset + queryCount); }

  /// Rows of `keys.depth` floats.
  const float* queries = nullptr;
  int64_t queryStride = 0, queryCount = 0;
  HeadMatrix keys, values;
  int64_t keyCount = 0;
  float scale = 1;
  /// If above 0, a score becomes softcap * tanh(score / softcap), before the masks.
  float softcap = 0;
  std::span<const AttentionMask> masks;
  /// If not negative, query i sees the keys up to i + causalOffset.
  int64_t causalOffset = -1;
  /// A query that sees no key gives zeros, as in the standard Attention, and not NaN, as after a Softmax.
  bool zeroesBlindQueries = false;
  /// Rows of `values.depth` floats.
  float* out = nullptr;
  int64_t outStride = 0;
  /// Aligned to 64 bytes.
  float* scratch = nullptr;
};

void attend(Isa isa, const AttentionBlock& block);
/// What `attend` calls for a thin block.
void attendThin(Isa isa, const AttentionBlock& block);

}  // namespace onnxfold::cpu
