#include <algorithm>

#include "runtime/cpu/kernels/attention_kernels.h"
#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/thin_attention_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/math-inl.h"

// Lanes run along the depth in the two products, and along the keys between them. It takes as long as reading the keys
// and values does, which all queries do together.

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

using V = FloatVector;

constexpr int64_t kMaxQueries = AttentionBlock::kMaxThinQueries;
/// Keys at a time. The values of one such run are fetched while its keys are multiplied.
constexpr int64_t kRun = 64;
constexpr int64_t kFloatsPerLine = 16;

constexpr int64_t wholeVectors(int64_t count) { return (count + kLanes - 1) & -kLanes; }

HWY_INLINE void prefetch(const HeadMatrix& matrix, int64_t key) {
  const auto start = reinterpret_cast<uintptr_t>(matrix.data) + key * matrix.keyStride * sizeof(float);
  for (int64_t i = 0; i < matrix.depth; i += kFloatsPerLine)
    __builtin_prefetch(reinterpret_cast<const void*>(start + i * sizeof(float)));  // NOLINT(performance-no-int-to-ptr)
}

/// The sums of neighbouring lanes: those of `a`, then those of `b`.
HWY_INLINE V addPairs(V a, V b) { return hn::Add(hn::ConcatEven(kFloats, b, a), hn::ConcatOdd(kFloats, b, a)); }

/// Partial dot products with kKeys keys, an equal share of the lanes for each. The key `last` stands in for later ones.
template <int kKeys>
HWY_INLINE V dotProducts(const float* query, const HeadMatrix& keys, int64_t first, int64_t last) {
  if constexpr (kKeys > 4) {
    return addPairs(dotProducts<kKeys / 2>(query, keys, first, last),
                    dotProducts<kKeys / 2>(query, keys, first + kKeys / 2, last));
  } else {
    V sums[4];
    const float* rows[4];
    ONNXFOLD_UNROLLED for (int i = 0; i < 4; ++i) {
      sums[i] = hn::Zero(kFloats);
      rows[i] = keys.data + std::min(first + i, last) * keys.keyStride;
    }
    const auto step = [&](int64_t at, int64_t count) HWY_ATTR {
      const V x = hn::Load(kFloats, query + at);
      ONNXFOLD_UNROLLED for (int i = 0; i < 4; ++i) sums[i] = hn::MulAdd(x, loadSome(rows[i] + at, count), sums[i]);
    };
    int64_t at = 0;
    for (; at + kLanes <= keys.depth; at += kLanes) step(at, kLanes);
    if (at < keys.depth) step(at, keys.depth - at);
    return addPairs(addPairs(sums[0], sums[1]), addPairs(sums[2], sums[3]));
  }
}

template <class T>
HWY_INLINE auto loadAlongKeys(const AttentionMask& mask, int64_t query, int64_t key, int64_t count) {
  const hn::Rebind<T, FloatTag> tag;
  const T* first = static_cast<const T*>(mask.data) + query * mask.queryStride + key * mask.keyStride;
  if (mask.keyStride == 1) return count >= kLanes ? hn::LoadU(tag, first) : hn::LoadN(tag, first, count);
  T gathered[kLanes] = {};
  for (int64_t i = 0; i < std::min(count, kLanes); ++i) gathered[i] = first[i * mask.keyStride];
  return hn::LoadU(tag, gathered);
}

/// The scores of one query with the keys from `key` on.
HWY_INLINE V adjust(V scores, const AttentionBlock& block, int64_t query, int64_t key) {
  const int64_t count = block.keyCount - key;
  if (block.softcap > 0) scores = splat(block.softcap) * hyperbolicTangent(scores / splat(block.softcap));
  for (const AttentionMask& mask : block.masks) {
    if (mask.kind == MaskKind::Add) {
      scores += loadAlongKeys<float>(mask, query, key, count);
      continue;
    }
    const hn::RebindToSigned<FloatTag> ints;
    const auto flags = hn::PromoteTo(ints, loadAlongKeys<uint8_t>(mask, query, key, count));
    const auto isSet = hn::RebindMask(kFloats, hn::Ne(flags, hn::Zero(ints)));
    scores = hn::IfThenElse(mask.kind == MaskKind::KeepTrue ? isSet : hn::Not(isSet), scores, splat(mask.fill));
  }
  const int64_t seen = block.causalOffset < 0 ? count : std::min(count, block.causalOffset + query + 1 - key);
  return seen >= kLanes
             ? scores
             : hn::IfThenElse(hn::FirstN(kFloats, std::max<int64_t>(seen, 0)), scores, splat(-kFloatInfinity));
}

class ThinAttention {
 public:
  explicit ThinAttention(const AttentionBlock& block)
      : block_(block),
        queryPitch_(wholeVectors(block.keys.depth)),
        resultPitch_(wholeVectors(block.values.depth)),
        queries_(block.scratch),
        results_(queries_ + kMaxQueries * queryPitch_) {
    for (int64_t query = 0; query < block.queryCount; ++query) {
      for (int64_t at = 0; at < block.keys.depth; at += kLanes) {
        const V x = loadSome(block.queries + query * block.queryStride + at, block.keys.depth - at);
        hn::Store(x * splat(block.scale), kFloats, queries_ + query * queryPitch_ + at);
      }
      // With a finite start, a run of keys that is all masked gets weights of 0.
      tops_[query] = std::numeric_limits<float>::lowest();
    }
    std::fill_n(results_, block.queryCount * resultPitch_, 0.F);
  }

  void addRun(int64_t first, int64_t count) {
    for (int64_t key = 0; key < count; key += kLanes) {
      for (int64_t i = 0; i < kLanes; ++i) prefetch(block_.values, first + key + i);
      for (int64_t query = 0; query < block_.queryCount; ++query) {
        const V dots = dotProducts<kLanes>(queries_ + query * queryPitch_, block_.keys, first + key, first + count - 1);
        hn::Store(adjust(dots, block_, query, first + key), kFloats, weights_[query] + key);
      }
    }
    for (int64_t query = 0; query < block_.queryCount; ++query) weigh(query, count);
    for (int64_t query = 0; query < block_.queryCount; query += 3) {
      const int64_t left = block_.queryCount - query;
      if (left == 1) addValues<1>(query, first, count);
      if (left == 2) addValues<2>(query, first, count);
      if (left >= 3) addValues<3>(query, first, count);
    }
  }

  void finish() const {
    for (int64_t query = 0; query < block_.queryCount; ++query) {
      const float total = totals_[query], factor = total == 0 && block_.zeroesBlindQueries ? 0 : 1 / total;
      for (int64_t at = 0; at < block_.values.depth; at += kLanes) {
        storeSome(hn::Load(kFloats, results_ + query * resultPitch_ + at) * splat(factor),
                  block_.out + query * block_.outStride + at, block_.values.depth - at);
      }
    }
  }

 private:
  /// Turns the scores into weights, relative to the largest score so far.
  HWY_INLINE void weigh(int64_t query, int64_t count) {
    float* row = weights_[query];
    V top = splat(tops_[query]), total = hn::Zero(kFloats);
    for (int64_t key = 0; key < count; key += kLanes) top = hn::Max(top, hn::Load(kFloats, row + key));
    top = hn::MaxOfLanes(kFloats, top);
    for (int64_t key = 0; key < count; key += kLanes) {
      const V weight = exponentialOfNegative(hn::Load(kFloats, row + key) - top);
      hn::Store(weight, kFloats, row + key);
      total += weight;
    }
    carries_[query] = hn::GetLane(exponentialOfNegative(splat(tops_[query]) - top));
    tops_[query] = hn::GetLane(top);
    totals_[query] = totals_[query] * carries_[query] + hn::ReduceSum(kFloats, total);
  }

  template <int kQueries>
  HWY_NOINLINE void addValues(int64_t query, int64_t first, int64_t count) {
    const int64_t depth = block_.values.depth;
    int64_t at = 0;
    for (; at + 4 * kLanes <= depth; at += 4 * kLanes) addTile<kQueries, 4>(query, first, count, at, kLanes);
    for (; at < depth; at += kLanes) addTile<kQueries, 1>(query, first, count, at, depth - at);
  }

  /// Meanwhile it fetches the same columns of the next run's keys.
  template <int kQueries, int kVectors>
  HWY_INLINE void addTile(int64_t query, int64_t first, int64_t count, int64_t at, int64_t lanes) {
    float* results = results_ + query * resultPitch_ + at;
    V sums[kQueries][kVectors];
    ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[q][v] =
          hn::Load(kFloats, results + q * resultPitch_ + v * kLanes) * splat(carries_[query + q]);
    }
    const HeadMatrix values = block_.values, keys{block_.keys.data + std::min(at, block_.keys.depth),
                                                  block_.keys.keyStride, 1, kVectors * kLanes};
    for (int64_t key = 0; key < count; ++key) {
      prefetch(keys, first + kRun + key);
      const float* row = values.data + (first + key) * values.keyStride + at;
      ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) {
        const V weight = splat(weights_[query + q][key]);
        ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[q][v] =
            hn::MulAdd(weight, loadSome(row + v * kLanes, lanes), sums[q][v]);
      }
    }
    ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v)
          hn::Store(sums[q][v], kFloats, results + q * resultPitch_ + v * kLanes);
    }
  }

  const AttentionBlock& block_;
  int64_t queryPitch_, resultPitch_;
  float *queries_, *results_;
  alignas(64) float weights_[kMaxQueries][kRun];
  /// For each query: the largest score so far, the sum of the weights relative to it, and by how much both shrank.
  float tops_[kMaxQueries], totals_[kMaxQueries] = {}, carries_[kMaxQueries];
};

void attendThinBlock(const AttentionBlock& block) {
  const int64_t keys = block.seenKeys();
  ThinAttention attention(block);
  for (int64_t key = 0; key < keys; key += kRun) attention.addRun(key, std::min(kRun, keys - key));
  attention.finish();
}

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

void attendThin(Isa isa, const AttentionBlock& block) { ONNXFOLD_FOR_ISA(isa, attendThinBlock)(block); }

}  // namespace onnxfold::cpu
#endif
