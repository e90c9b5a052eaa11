#include "runtime/cpu/kernels/attention_kernels.h"

#include <algorithm>

#include "runtime/cpu/kernels/copy_kernels.h"
#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/attention_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/math-inl.h"

// Everything is transposed, so that each lane is one query. Then keys and values are only ever broadcast, and need no
// packing, and the softmax needs no sums across lanes. A panel is a matrix whose rows hold kPanel queries.

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

using V = FloatVector;

constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2;
constexpr int64_t kPanel = kPanelVectors * kLanes;
constexpr int kTallTile = kIsNeon ? 5 : 6, kShortTile = 4;

HWY_INLINE void addMultiple(V& sum, V x, float factor) {
#if HWY_ARCH_ARM_A64
  // GCC would spend a vector instruction on repeating the factor.
  asm volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum.raw) : "w"(x.raw), "w"(factor));
#else
  addProduct(sum, x, splat(factor));
#endif
}

/// c[row] = c[row] * carry + sum over the steps of a[row * rowStride + step * stepStride] * b[step].
struct Product {
  const float* a;
  int64_t rowStride, stepStride, steps;
  const float* b;
  float* c;
  /// One row of a panel; null starts from 0.
  const float* carry;
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(const Product& product, int64_t firstRow) {
  const int64_t rowStride = product.rowStride, stepStride = product.stepStride;
  const float* a = product.a + firstRow * rowStride;
  float* c = product.c + firstRow * kPanel;
  V sums[kRows][kVectors];
  ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[row][v] = !product.carry ? hn::Zero(kFloats)
                                    : hn::Mul(hn::Load(kFloats, c + row * kPanel + v * kLanes),
                                              hn::Load(kFloats, product.carry + v * kLanes));
    }
  }
  const float *b = product.b, *end = b + product.steps * kPanel;
  do {
    V queries[kVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) queries[v] = hn::Load(kFloats, b + v * kLanes);
    ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
      const float factor = a[row * rowStride];
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) addMultiple(sums[row][v], queries[v], factor);
    }
    a += stepStride;
    b += kPanel;
  } while (b != end);
  ONNXFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v)
        hn::Store(sums[row][v], kFloats, c + row * kPanel + v * kLanes);
  }
}

template <int kVectors>
void multiplyRows(const Product& product, int64_t rows) {
  int64_t row = 0;
  for (; row + kTallTile <= rows && rows - row != 2 * kShortTile; row += kTallTile) {
    multiplyTile<kTallTile, kVectors>(product, row);
  }
  for (; row + kShortTile <= rows; row += kShortTile) multiplyTile<kShortTile, kVectors>(product, row);
  for (; row < rows; ++row) multiplyTile<1, kVectors>(product, row);
}

HWY_INLINE hn::Mask<FloatTag> loadFlags(const uint8_t* flags, int64_t stride, int64_t count) {
  const hn::RebindToSigned<FloatTag> ints;
  const auto wide = stride == 0 ? hn::Set(ints, *flags)
                                : hn::PromoteTo(ints, hn::LoadN(hn::Rebind<uint8_t, FloatTag>(), flags, count));
  return hn::RebindMask(kFloats, hn::Ne(wide, hn::Zero(ints)));
}

/// One panel of queries against one run of keys.
struct Part {
  int64_t firstQuery, queryCount, firstKey, keyCount;
  const float* queries;
  float *scores, *results;
  /// One row each: the largest score so far, the sum of the weights relative to it, and by how much both shrank.
  float *tops, *totals, *carry;
};

void applyMask(const AttentionMask& given, const Part& part) {
  const AttentionMask mask = given;
  const int64_t keys = part.keyCount;
  for (int64_t query = 0; query < part.queryCount; query += kLanes) {
    const int64_t count = part.queryCount - query;
    int64_t offset = (part.firstQuery + query) * mask.queryStride + part.firstKey * mask.keyStride;
    float* score = part.scores + query;
    for (int64_t key = 0; key < keys; ++key, offset += mask.keyStride, score += kPanel) {
      const V x = hn::Load(kFloats, score);
      if (mask.kind == MaskKind::Add) {
        const float* term = static_cast<const float*>(mask.data) + offset;
        hn::Store(hn::Add(x, mask.queryStride == 0 ? splat(*term) : loadSome(term, count)), kFloats, score);
      } else {
        const auto flags = loadFlags(static_cast<const uint8_t*>(mask.data) + offset, mask.queryStride, count);
        const auto keeps = mask.kind == MaskKind::KeepTrue ? flags : hn::Not(flags);
        hn::Store(hn::IfThenElse(keeps, x, splat(mask.fill)), kFloats, score);
      }
    }
  }
}

void adjustScores(const AttentionBlock& block, const Part& part) {
  for (int64_t key = 0; block.softcap > 0 && key < part.keyCount; ++key) {
    for (int64_t query = 0; query < part.queryCount; query += kLanes) {
      float* score = part.scores + key * kPanel + query;
      const V cap = splat(block.softcap);
      hn::Store(hn::Mul(cap, hyperbolicTangent(hn::Div(hn::Load(kFloats, score), cap))), kFloats, score);
    }
  }
  for (const AttentionMask& mask : block.masks) applyMask(mask, part);
  for (int64_t key = 0; block.causalOffset >= 0 && key < part.keyCount; ++key) {
    const int64_t blindQueries = part.firstKey + key - block.causalOffset - part.firstQuery;
    std::fill_n(part.scores + key * kPanel, std::clamp<int64_t>(blindQueries, 0, kPanel), -kFloatInfinity);
  }
}

/// Turns the scores into weights, relative to the largest score so far.
template <int kVectors>
void weighScores(const Part& part) {
  float *first = part.scores, *end = first + part.keyCount * kPanel;
  V tops[kVectors], totals[kVectors];
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) tops[v] = hn::Load(kFloats, part.tops + v * kLanes);
  for (const float* row = first; row != end; row += kPanel) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) tops[v] =
        hn::Max(tops[v], hn::Load(kFloats, row + v * kLanes));
  }
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const V carry = exponentialOfNegative(hn::Sub(hn::Load(kFloats, part.tops + v * kLanes), tops[v]));
    hn::Store(tops[v], kFloats, part.tops + v * kLanes);
    hn::Store(carry, kFloats, part.carry + v * kLanes);
    totals[v] = hn::Zero(kFloats);
  }
  for (float* row = first; row != end; row += kPanel) {
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const V weight = exponentialOfNegative(hn::Sub(hn::Load(kFloats, row + v * kLanes), tops[v]));
      hn::Store(weight, kFloats, row + v * kLanes);
      totals[v] = hn::Add(totals[v], weight);
    }
  }
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    float* total = part.totals + v * kLanes;
    hn::Store(hn::MulAdd(hn::Load(kFloats, total), hn::Load(kFloats, part.carry + v * kLanes), totals[v]), kFloats,
              total);
  }
}

template <int kVectors>
void attendPart(const AttentionBlock& block, const Part& part) {
  if constexpr (kVectors > 1) {
    if (part.queryCount <= (kVectors - 1) * kLanes) return attendPart<kVectors - 1>(block, part);
  }
  const HeadMatrix &keys = block.keys, &values = block.values;
  multiplyRows<kVectors>({keys.data + part.firstKey * keys.keyStride, keys.keyStride, keys.depthStride, keys.depth,
                          part.queries, part.scores, nullptr},
                         part.keyCount);
  adjustScores(block, part);
  weighScores<kVectors>(part);
  multiplyRows<kVectors>({values.data + part.firstKey * values.keyStride, values.depthStride, values.keyStride,
                          part.keyCount, part.scores, part.results, part.firstKey == 0 ? nullptr : part.carry},
                         values.depth);
}

/// Multiplies the used columns of a panel by a row of factors.
void scaleColumns(float* panel, int64_t rows, int64_t columns, const float* factors) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const V factor = hn::Load(kFloats, factors + column);
    for (float* x = panel + column; x < panel + rows * kPanel; x += kPanel) {
      hn::Store(hn::Mul(hn::Load(kFloats, x), factor), kFloats, x);
    }
  }
}

Part startPanel(const AttentionBlock& block, const CopyKernels& copy, int64_t firstQuery) {
  const int64_t depth = block.keys.depth, count = std::min(kPanel, block.queryCount - firstQuery);
  float* queries = block.scratch + kPanel * AttentionBlock::kMaxKeys + firstQuery * (depth + block.values.depth + 3);
  float* tops = queries + kPanel * (depth + block.values.depth);
  const Part part{firstQuery,       count, 0, 0, queries, block.scratch, queries + kPanel * depth, tops, tops + kPanel,
                  tops + 2 * kPanel};
  // Lanes without a query must not hold subnormal leftovers, which are slow.
  for (int64_t row = 0; count % kLanes != 0 && row < depth; ++row) {
    hn::Store(hn::Zero(kFloats), kFloats, queries + row * kPanel + count / kLanes * kLanes);
  }
  copy.transpose(block.queries + firstQuery * block.queryStride, block.queryStride, queries, kPanel, depth, count);
  std::fill_n(part.carry, kPanel, block.scale);
  if (block.scale != 1) scaleColumns(queries, depth, count, part.carry);
  // With a finite start, a run of keys that is all masked gets weights of 0. A row that is all masked has a total of 0.
  std::fill_n(part.tops, kPanel, std::numeric_limits<float>::lowest());
  std::fill_n(part.totals, kPanel, 0.F);
  return part;
}

void finishPanel(const AttentionBlock& block, const CopyKernels& copy, const Part& part) {
  for (int64_t query = 0; query < part.queryCount; query += kLanes) {
    const V total = hn::Load(kFloats, part.totals + query), factor = hn::Div(splat(1), total);
    hn::Store(block.zeroesBlindQueries ? hn::IfThenZeroElse(hn::Eq(total, hn::Zero(kFloats)), factor) : factor, kFloats,
              part.carry + query);
  }
  scaleColumns(part.results, block.values.depth, part.queryCount, part.carry);
  copy.transpose(part.results, kPanel, block.out + part.firstQuery * block.outStride, block.outStride, part.queryCount,
                 block.values.depth);
}

void attendBlock(const AttentionBlock& block, const CopyKernels& copy) {
  Part parts[AttentionBlock::kMaxQueries / kPanel];
  const std::span panels(parts, (block.queryCount + kPanel - 1) / kPanel);
  for (size_t i = 0; i < panels.size(); ++i) panels[i] = startPanel(block, copy, static_cast<int64_t>(i) * kPanel);
  const int64_t keys = block.seenKeys();
  // Runs of about equal length, in whole tiles.
  constexpr int64_t kLongestRun = AttentionBlock::kMaxKeys / kTallTile * kTallTile;
  const int64_t runs = (keys + kLongestRun - 1) / kLongestRun;
  const int64_t run = (keys + runs * kTallTile - 1) / (runs * kTallTile) * kTallTile;
  for (int64_t key = 0; key < keys; key += run) {
    for (Part& part : panels) {
      part.firstKey = key;
      part.keyCount = std::min(run, keys - key);
      attendPart<kPanelVectors>(block, part);
    }
  }
  for (const Part& part : panels) finishPanel(block, copy, part);
}

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

void attend(Isa isa, const AttentionBlock& block) {
  if (block.isThin()) return attendThin(isa, block);
  ONNXFOLD_FOR_ISA(isa, attendBlock)(block, copyKernels(isa));
}

}  // namespace onnxfold::cpu
#endif
