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
/// Keys at a time. The values of such a run are fetched while its keys are read, and the next keys while they are.
constexpr int64_t kRun = 32;
/// The tile that is held in registers: queries by keys, or by vectors of the values.
constexpr int kTileQueries = 3, kTileWidth = 4;

constexpr int64_t wholeVectors(int64_t count) { return (count + kLanes - 1) & -kLanes; }

/// No pointer, since it may lie past the matrix.
HWY_INLINE uintptr_t addressOf(const HeadMatrix& matrix, int64_t key, int64_t at = 0) {
  return reinterpret_cast<uintptr_t>(matrix.data) + (key * matrix.keyStride + at) * sizeof(float);
}

HWY_INLINE void prefetch(uintptr_t address, int64_t floats) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(address + floats * sizeof(float)));  // NOLINT(performance-no-int-to-ptr)
}

/// The sums of neighbouring lanes: those of `a`, then those of `b`.
HWY_INLINE V addPairs(V a, V b) { return hn::Add(hn::ConcatEven(kFloats, b, a), hn::ConcatOdd(kFloats, b, a)); }

/// One vector, in which each of these has an equal share of the lanes for its partial sums.
template <int kCount>
HWY_INLINE V addAcross(const V* vectors) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    return addPairs(addAcross<kCount / 2>(vectors), addAcross<kCount / 2>(vectors + kCount / 2));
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

  void run() {
    const int64_t keys = block_.seenKeys();
    for (int64_t first = 0; first < keys; first += kRun) {
      const int64_t count = std::min(kRun, keys - first);
      for (int64_t query = 0; query < block_.queryCount; query += kTileQueries) {
        const int64_t left = block_.queryCount - query;
        if (left == 1) addRun<1>(query, first, count);
        if (left == 2) addRun<2>(query, first, count);
        if (left >= kTileQueries) addRun<kTileQueries>(query, first, count);
      }
    }
    finish();
  }

 private:
  void finish() const {
    for (int64_t query = 0; query < block_.queryCount; ++query) {
      const float total = totals_[query], factor = total == 0 && block_.zeroesBlindQueries ? 0 : 1 / total;
      for (int64_t at = 0; at < block_.values.depth; at += kLanes) {
        storeSome(hn::Load(kFloats, results_ + query * resultPitch_ + at) * splat(factor),
                  block_.out + query * block_.outStride + at, block_.values.depth - at);
      }
    }
  }

  template <int kQueries>
  HWY_NOINLINE void addRun(int64_t query, int64_t first, int64_t count) {
    V dots[kQueries][kRun / kTileWidth];
    multiplyKeys(query, first, count, dots);
    for (int q = 0; q < kQueries; ++q) {
      for (int64_t key = 0; key < count; key += kLanes) {
        const V scores = addAcross<kLanes / kTileWidth>(dots[q] + key / kTileWidth);
        hn::Store(adjust(scores, block_, query + q, first + key), kFloats, weights_[query + q] + key);
      }
    }
    for (int q = 0; q < kQueries; ++q) weigh(query + q, count);
    const int64_t depth = block_.values.depth;
    int64_t at = 0;
    for (; at + kTileWidth * kLanes <= depth; at += kTileWidth * kLanes)
      addValues<kQueries, kTileWidth>(query, first, count, at, kLanes);
    for (; at < depth; at += kLanes) addValues<kQueries, 1>(query, first, count, at, depth - at);
  }

  /// Gives partial sums for each tile of keys. The last key stands in for those that a whole vector lacks.
  template <int kQueries>
  HWY_NOINLINE void multiplyKeys(int64_t query, int64_t first, int64_t count,
                                 V (&dots)[kQueries][kRun / kTileWidth]) const {
    const HeadMatrix keys = block_.keys, values = block_.values;
    const int64_t pitch = queryPitch_;
    const float* queries = queries_ + query * pitch;
    for (int64_t key = 0; key < wholeVectors(count); key += kTileWidth) {
      V sums[kQueries][kTileWidth];
      const float* rows[kTileWidth];
      ONNXFOLD_UNROLLED for (int i = 0; i < kTileWidth; ++i) {
        rows[i] = keys.data + (first + std::min(key + i, count - 1)) * keys.keyStride;
        ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) sums[q][i] = hn::Zero(kFloats);
      }
      uintptr_t upcoming = addressOf(values, first + key);
      int64_t at = 0;
      for (; at + kLanes <= keys.depth; at += kLanes, upcoming += kLanes * sizeof(float)) {
        ONNXFOLD_UNROLLED for (int i = 0; i < kTileWidth; ++i) prefetch(upcoming, i * values.keyStride);
        addProducts(sums, queries + at, pitch, rows, at, kLanes);
      }
      if (at < keys.depth) addProducts(sums, queries + at, pitch, rows, at, keys.depth - at);
      ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) dots[q][key / kTileWidth] =
          addPairs(addPairs(sums[q][0], sums[q][1]), addPairs(sums[q][2], sums[q][3]));
    }
  }

  template <int kQueries>
  static HWY_INLINE void addProducts(V (&sums)[kQueries][kTileWidth], const float* queries, int64_t pitch,
                                     const float* const (&rows)[kTileWidth], int64_t at, int64_t lanes) {
    V x[kQueries];
    ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) x[q] = hn::Load(kFloats, queries + q * pitch);
    ONNXFOLD_UNROLLED for (int i = 0; i < kTileWidth; ++i) {
      const V key = loadSome(rows[i] + at, lanes);
      ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) addProduct(sums[q][i], x[q], key);
    }
  }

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

  template <int kQueries, int kVectors>
  HWY_INLINE void addValues(int64_t query, int64_t first, int64_t count, int64_t at, int64_t lanes) {
    float* results = results_ + query * resultPitch_ + at;
    V sums[kQueries][kVectors];
    ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) sums[q][v] =
          hn::Load(kFloats, results + q * resultPitch_ + v * kLanes) * splat(carries_[query + q]);
    }
    const HeadMatrix keys = block_.keys, values = block_.values;
    const int64_t last = block_.keyCount - 1;
    for (int64_t key = 0; key < count; ++key) {
      const uintptr_t upcoming = addressOf(keys, std::min(first + kRun + key, last), at);
      V weights[kQueries];
      ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) weights[q] = splat(weights_[query + q][key]);
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        prefetch(upcoming, v * kLanes);
        const V value = loadSome(values.data + (first + key) * values.keyStride + at + v * kLanes, lanes);
        ONNXFOLD_UNROLLED for (int q = 0; q < kQueries; ++q) addProduct(sums[q][v], weights[q], value);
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

void attendThinBlock(const AttentionBlock& block) { ThinAttention(block).run(); }

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

void attendThin(Isa isa, const AttentionBlock& block) { ONNXFOLD_FOR_ISA(isa, attendThinBlock)(block); }

}  // namespace onnxfold::cpu
#endif
