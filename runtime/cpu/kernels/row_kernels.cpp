#include "runtime/cpu/kernels/row_kernels.h"

#include <cmath>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

using V = FloatVector;

/// Independent sums, which hide the latency of an addition.
constexpr int kChains = 4;
/// Longer runs are halved, so that rounding errors grow only with the logarithm of the length.
constexpr int64_t kLongestRun = 128;

template <Fold kFold>
struct Folder {
  static constexpr float kNeutral = kFold == Fold::Product ? 1
                                    : kFold == Fold::Max   ? -kFloatInfinity
                                    : kFold == Fold::Min   ? kFloatInfinity
                                                           : 0;

  static HWY_INLINE V term(V x, V center) {
    if constexpr (kFold == Fold::Squares) return hn::Mul(hn::Sub(x, center), hn::Sub(x, center));
    return kFold == Fold::Magnitudes ? hn::Abs(x) : x;
  }

  static HWY_INLINE V join(V a, V b) {
    if constexpr (kFold == Fold::Max) return maxOrNaN(a, b);
    if constexpr (kFold == Fold::Min) return minOrNaN(a, b);
    return kFold == Fold::Product ? hn::Mul(a, b) : hn::Add(a, b);
  }

  static HWY_INLINE float joinLanes(V lanes) {
    if constexpr (kFold == Fold::Sum || kFold == Fold::Squares || kFold == Fold::Magnitudes) {
      return hn::ReduceSum(kFloats, lanes);
    }
    for (int64_t distance = kLanes / 2; distance > 0; distance /= 2) {
      lanes = join(lanes, hn::SlideDownLanes(kFloats, lanes, distance));
    }
    return hn::GetLane(lanes);
  }

  /// Of `steps` vectors that lie `stride` apart and have `count` lanes.
  static V ofVectors(const float* in, int64_t stride, int64_t steps, int64_t count, V center) {
    if (steps > kLongestRun * kChains) {
      const int64_t half = steps / 2;
      return join(ofVectors(in, stride, half, count, center),
                  ofVectors(in + half * stride, stride, steps - half, count, center));
    }
    return ofFewVectors(in, stride, steps, count, center);
  }

  static HWY_INLINE V ofFewVectors(const float* in, int64_t stride, int64_t steps, int64_t count, V center) {
    V chains[kChains];
    ONNXFOLD_UNROLLED for (V& chain : chains) chain = splat(kNeutral);
    for (; steps >= kChains; steps -= kChains) {
      ONNXFOLD_UNROLLED for (V& chain : chains) {
        chain = join(chain, term(loadSome(in, count), center));
        in += stride;
      }
    }
    for (int64_t i = 0; i < steps; ++i) chains[0] = join(chains[0], term(loadSome(in + i * stride, count), center));
    return join(join(chains[0], chains[1]), join(chains[2], chains[3]));
  }

  static HWY_INLINE float ofRow(const float* in, int64_t size, float center) {
    const int64_t rest = size % kLanes;
    const int64_t steps = size / kLanes;
    V lanes = steps > kLongestRun * kChains ? ofVectors(in, kLanes, steps, kLanes, splat(center))
                                            : ofFewVectors(in, kLanes, steps, kLanes, splat(center));
    if (rest > 0) {
      const V last = term(hn::LoadN(kFloats, in + size - rest, rest), splat(center));
      lanes = hn::IfThenElse(hn::FirstN(kFloats, rest), join(lanes, last), lanes);
    }
    return joinLanes(lanes);
  }

  static void rows(const RowSpan& in, const float* centers, float* out) {
    for (int64_t row = 0; row < in.rows; ++row) {
      out[row] = ofRow(in.data + row * in.pitch, in.columns, centers ? centers[row] : 0);
    }
  }

  static void columns(const RowSpan& in, const float* centers, float* out) {
    for (int64_t column = 0; column < in.columns; column += kLanes) {
      const int64_t count = in.columns - column;
      const V center = centers ? loadSome(centers + column, count) : splat(0);
      storeSome(ofVectors(in.data + column, in.pitch, in.rows, count, center), out + column, count);
    }
  }
};

using FoldFunction = void (*)(const RowSpan&, const float*, float*);

template <Fold... kFolds>
struct FolderTable {
  static constexpr FoldFunction kRows[] = {Folder<kFolds>::rows...}, kColumns[] = {Folder<kFolds>::columns...};
};
using Folders = FolderTable<Fold::Sum, Fold::Squares, Fold::Magnitudes, Fold::Product, Fold::Max, Fold::Min>;

void foldRows(Fold fold, const RowSpan& in, const float* centers, float* out) {
  Folders::kRows[static_cast<int>(fold)](in, centers, out);
}

void foldColumns(Fold fold, const RowSpan& in, const float* centers, float* out) {
  Folders::kColumns[static_cast<int>(fold)](in, centers, out);
}

void widenRange(const float* in, int64_t size, float* range) {
  V lows[kChains], highs[kChains];
  ONNXFOLD_UNROLLED for (int i = 0; i < kChains; ++i) {
    lows[i] = splat(range[0]);
    highs[i] = splat(range[1]);
  }
  int64_t done = 0;
  for (; done + kChains * kLanes <= size; done += kChains * kLanes) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kChains; ++i) {
      const V x = hn::LoadU(kFloats, in + done + i * kLanes);
      lows[i] = hn::IfThenElse(hn::Lt(x, lows[i]), x, lows[i]);
      highs[i] = hn::IfThenElse(hn::Gt(x, highs[i]), x, highs[i]);
    }
  }
  float low = hn::ReduceMin(kFloats, hn::Min(hn::Min(lows[0], lows[1]), hn::Min(lows[2], lows[3])));
  float high = hn::ReduceMax(kFloats, hn::Max(hn::Max(highs[0], highs[1]), hn::Max(highs[2], highs[3])));
  for (; done < size; ++done) {
    low = in[done] < low ? in[done] : low;
    high = in[done] > high ? in[done] : high;
  }
  range[0] = low;
  range[1] = high;
}

/// Takes each step for several rows before the next, so that no row waits for its own sums.
void normalize(const NormRows& given) {
  // A copy, which the stores cannot alias.
  const NormRows p = given;
  const int64_t size = p.size;
  for (int64_t at = 0; p.skip && at < p.rows * size; at += size) {
    forEachVector(size, [&](int64_t i, int64_t count) HWY_ATTR {
      const V sum = hn::Add(loadSome(p.in + at + i, count), loadSome(p.skip + at + i, count));
      storeSome(p.bias ? hn::Add(sum, loadSome(p.bias + i, count)) : sum, p.sum + at + i, count);
    });
  }
  const auto length = static_cast<float>(size);
  for (int64_t first = 0; first < p.rows; first += kLanes) {
    const RowSpan x{(p.skip ? p.sum : p.in) + first * size, size, std::min(kLanes, p.rows - first), size};
    HWY_ALIGN float means[kLanes] = {}, factors[kLanes] = {};
    for (int64_t row = 0; p.centers && row < x.rows; ++row)
      means[row] = Folder<Fold::Sum>::ofRow(x.data + row * size, size, 0) / length;
    for (int64_t row = 0; row < x.rows; ++row)
      factors[row] = Folder<Fold::Squares>::ofRow(x.data + row * size, size, means[row]);
    const V variances = hn::Add(hn::Div(hn::Load(kFloats, factors), splat(length)), splat(p.epsilon));
    hn::Store(hn::Div(splat(1), hn::Sqrt(variances)), kFloats, factors);
    for (int64_t row = 0; row < x.rows; ++row) {
      const V mean = splat(means[row]), factor = splat(factors[row]);
      forEachVector(size, [&](int64_t i, int64_t count) HWY_ATTR {
        V y = hn::Mul(hn::Sub(loadSome(x.data + row * size + i, count), mean), factor);
        if (p.scale) y = hn::Mul(y, loadSome(p.scale + i, count));
        if (p.shift) y = hn::Add(y, loadSome(p.shift + i, count));
        storeSome(y, p.out + (first + row) * size + i, count);
      });
    }
  }
}

/// A NaN may be lost here, since it reaches the sum of the exponentials anyway.
HWY_INLINE float largestOf(const float* in, int64_t size) {
  V even = splat(in[0]), odd = even;
  int64_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    even = hn::Max(even, hn::LoadU(kFloats, in + i));
    odd = hn::Max(odd, hn::LoadU(kFloats, in + i + kLanes));
  }
  for (; i < size; i += kLanes) even = hn::Max(even, hn::LoadNOr(even, kFloats, in + i, size - i));
  return hn::ReduceMax(kFloats, hn::Max(even, odd));
}

void softmaxRows(const RowSpan& span, bool logarithmic, float* out) {
  const int64_t size = span.columns;
  for (int64_t row = 0; row < span.rows; ++row, out += span.pitch) {
    const float* in = span.data + row * span.pitch;
    const V top = splat(largestOf(in, size));
    for (int64_t i = 0; i < size; i += kLanes) {
      storeSome(exponentialOfNegative(hn::Sub(loadSome(in + i, size - i), top)), out + i, size - i);
    }
    const float sum = Folder<Fold::Sum>::ofRow(out, size, 0);
    const V last = splat(logarithmic ? std::log(sum) : 1 / sum);
    for (int64_t i = 0; i < size; i += kLanes) {
      const V x = loadSome((logarithmic ? in : out) + i, size - i);
      storeSome(logarithmic ? hn::Sub(hn::Sub(x, top), last) : hn::Mul(x, last), out + i, size - i);
    }
  }
}

V logarithmOf(V x) {
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, kFloats, lanes);
  for (float& lane : lanes) lane = std::log(lane);
  return hn::Load(kFloats, lanes);
}

void softmaxColumns(const RowSpan& span, bool logarithmic, float* out) {
  const int64_t pitch = span.pitch, end = span.rows * pitch;
  for (int64_t column = 0; column < span.columns; column += kLanes) {
    const int64_t count = span.columns - column;
    const float* from = span.data + column;
    float* to = out + column;
    const V top = Folder<Fold::Max>::ofVectors(from, pitch, span.rows, count, splat(0));
    for (int64_t i = 0; i < end; i += pitch) {
      storeSome(exponentialOfNegative(hn::Sub(loadSome(from + i, count), top)), to + i, count);
    }
    const V sum = Folder<Fold::Sum>::ofVectors(to, pitch, span.rows, count, splat(0));
    const V last = logarithmic ? logarithmOf(sum) : hn::Div(splat(1), sum);
    for (int64_t i = 0; i < end; i += pitch) {
      const V x = loadSome((logarithmic ? from : to) + i, count);
      storeSome(logarithmic ? hn::Sub(hn::Sub(x, top), last) : hn::Mul(x, last), to + i, count);
    }
  }
}

void rotatePairs(const float* in, const float* cosines, const float* sines, int64_t pairs, bool interleaved,
                 float* out) {
  for (int64_t i = 0; i < pairs; i += kLanes) {
    const int64_t count = pairs - i;
    const V cosine = loadSome(cosines + i, count), sine = loadSome(sines + i, count);
    // The two vectors that hold these pairs.
    const int64_t first = interleaved ? 2 * i : i,
                  second = interleaved ? first + HWY_MIN(kLanes, 2 * count) : pairs + i;
    const int64_t firstCount = interleaved ? 2 * count : count, secondCount = interleaved ? 2 * pairs - second : count;
    const V low = loadSome(in + first, firstCount), high = loadSome(in + second, secondCount);
    const V x = interleaved ? hn::ConcatEven(kFloats, high, low) : low,
            y = interleaved ? hn::ConcatOdd(kFloats, high, low) : high;
    const V u = hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), v = hn::MulAdd(x, sine, hn::Mul(y, cosine));
    storeSome(interleaved ? hn::InterleaveWholeLower(kFloats, u, v) : u, out + first, firstCount);
    storeSome(interleaved ? hn::InterleaveWholeUpper(kFloats, u, v) : v, out + second, secondCount);
  }
}

void stepLstm(const float* gates, int64_t size, float* cell, float* hidden) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t count = size - i;
    const V input = loadSome(gates + i, count), output = loadSome(gates + size + i, count);
    const V forget = loadSome(gates + 2 * size + i, count), fresh = loadSome(gates + 3 * size + i, count);
    const V next =
        hn::Add(sigmoidTimes(forget, loadSome(cell + i, count)), sigmoidTimes(input, hyperbolicTangent(fresh)));
    storeSome(next, cell + i, count);
    storeSome(sigmoidTimes(output, hyperbolicTangent(next)), hidden + i, count);
  }
}

void applyGate(const float* gate, const float* in, int64_t size, float* out) {
  for (int64_t i = 0; i < size; i += kLanes) {
    storeSome(sigmoidTimes(loadSome(gate + i, size - i), loadSome(in + i, size - i)), out + i, size - i);
  }
}

void stepGru(const float* update, const float* fromInput, const float* fromState, int64_t size, float* hidden) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t count = size - i;
    const V fresh = hyperbolicTangent(hn::Add(loadSome(fromInput + i, count), loadSome(fromState + i, count)));
    const V kept = sigmoidTimes(loadSome(update + i, count), hn::Sub(loadSome(hidden + i, count), fresh));
    storeSome(hn::Add(fresh, kept), hidden + i, count);
  }
}

void stepRnn(const float* sums, int64_t size, float* hidden) {
  for (int64_t i = 0; i < size; i += kLanes)
    storeSome(hyperbolicTangent(loadSome(sums + i, size - i)), hidden + i, size - i);
}

constexpr RowKernels kRowKernels{foldRows,    foldColumns, widenRange, normalize, softmaxRows, softmaxColumns,
                                 rotatePairs, stepLstm,    applyGate,  stepGru,   stepRnn};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const RowKernels& rowKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kRowKernels); }

}  // namespace onnxfold::cpu
#endif
