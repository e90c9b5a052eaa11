#include "runtime/cpu/kernels/depthwise_kernels.h"

#include <algorithm>
#include <iterator>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

// Pixels per tile. Seven divides the widths of most networks' maps.
constexpr int kWideTile = 7, kNarrowTile = 4;

/// The vectors of channels that a tile holds, and whose weights lie side by side. They share the arithmetic for their
/// addresses, which on NEON would otherwise take as long as the multiply-adds.
constexpr int vectorsPerBlock(int64_t taps) { return kRegisters < 32 ? 1 : kIsNeon && taps <= 3 ? 4 : 2; }

constexpr float kZeros[vectorsPerBlock(3) * kLanes] = {};

/// Hides where a value comes from. Otherwise the compiler keeps an offset or a flag for each column on the stack, and
/// makes branches of selections.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

HWY_INLINE const float* weightsOf(const DepthwiseRow& p, int64_t channel, uint64_t block) {
  const uint64_t place = p.firstChannel + channel;
  return p.weights + place / block * p.weightStride + place % block;
}

/// Where the sums of some pixels start, and where they go.
class Outputs {
 public:
  HWY_INLINE Outputs(const DepthwiseRow& p, int64_t x) : p_(p), x_(x), out_(p.out + x * p.outStride) {}

  template <int kVectors, int kPixels>
  HWY_INLINE void start(FloatVector (&sums)[kVectors][kPixels], int64_t channel) const {
    const float* bias = opaque(p_.epilogue.bias ? p_.epilogue.bias + channel : kZeros);
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
      ONNXFOLD_UNROLLED for (FloatVector& sum : sums[v]) sum = hn::LoadU(kFloats, bias + v * kLanes);
    }
  }

  /// Only a single vector may be partial.
  template <int kVectors, int kPixels>
  HWY_INLINE void finish(FloatVector (&sums)[kVectors][kPixels], int64_t channel) const {
    if (HWY_UNLIKELY(p_.epilogue.residual)) {
      const float* residual = p_.epilogue.at(x_, channel).residual;
      ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, residual += p_.epilogue.residualStride) {
        ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[v][i] += hn::LoadU(kFloats, residual + v * kLanes);
          pin(sums[v][i]);
        }
      }
    }
    const FloatVector low = hn::Set(kFloats, p_.epilogue.low), high = hn::Set(kFloats, p_.epilogue.high);
    const int64_t count = p_.channels - channel, stride = p_.outStride;
    float* out = out_ + channel;
    if (kVectors > 1 || HWY_LIKELY(count >= kLanes)) {
      ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, out += stride) {
        out = opaque(out);
        ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v)
            hn::StoreU(clampVector(sums[v][i], low, high), kFloats, out + v * kLanes);
      }
    } else {
      ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, out += stride)
          hn::StoreN(clampVector(sums[0][i], low, high), kFloats, out, count);
    }
  }

 private:
  const DepthwiseRow& p_;
  int64_t x_;
  float* out_;
};

/// Stays where it is written. For Arm, GCC would pair it with a later load, and spill that vector.
HWY_INLINE FloatVector loadInPlace(const float* from) {
#if HWY_ARCH_ARM_A64
  using Unaligned [[gnu::aligned(4), gnu::may_alias]] = float32x4_t;
  return FloatVector(*reinterpret_cast<const volatile Unaligned*>(from));
#else
  FloatVector value = hn::LoadU(kFloats, from);
  pin(value);
  return value;
#endif
}

/// Leaves an address as it is, or else turns it into the end of `kZeros`, with one multiply-add.
struct Redirection {
  Redirection() = default;
  HWY_INLINE explicit Redirection(bool keeps)
      : factor(opaque(uintptr_t{keeps})), term(opaque(keeps ? 0 : reinterpret_cast<uintptr_t>(std::end(kZeros)))) {}

  HWY_INLINE const float* operator()(const float* address) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<const float*>(reinterpret_cast<uintptr_t>(address) * factor + term);
  }

  uintptr_t factor = 1, term = 0;
};

/// Slides along the columns under kPixels outputs, so that each input is loaded once for all taps that read it.
template <int kTaps, int kStride, int kPixels, int kVectors>
struct Tile {
  static constexpr int kColumns = (kPixels - 1) * kStride + kTaps, kHalf = kTaps / 2;
  static constexpr int64_t kBlock = vectorsPerBlock(kTaps) * kLanes, kWidth = kVectors * kLanes;
  // There are registers for the weights of two vectors beside their sums, but for only one's beside those of four.
  static constexpr int kPerPass = kVectors == 2 ? 2 : 1;
  // A branch in each of several passes would cost more than the few products that it saves.
  static constexpr bool kSkipsPadding = kPerPass == kVectors;
  static_assert(kSkipsPadding || kHalf == 1);

  /// Padding may cover up to half a window at either end.
  HWY_INLINE Tile(const DepthwiseRow& p, int64_t x)
      : rowsEnd(opaque(p.rows + p.rowCount)), firstRow(-p.rowCount), stride(p.inStride) {
    const int64_t first = x * kStride - p.pad;
    origin = opaque(first * stride + kWidth);
    constexpr uint32_t kAll = (1U << kColumns) - 1;
    inside = kAll << std::max<int64_t>(0, -first) & kAll >> std::max<int64_t>(0, first + kColumns - p.inWidth);
    if (kSkipsPadding) return;
    left = Redirection((inside & 1) != 0);
    right = Redirection(inside >> (kColumns - 1) != 0);
  }

  /// To each output whose window holds the column.
  HWY_INLINE void addColumn(int v, int column, FloatVector value, const FloatVector (&weights)[kTaps]) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i) {
      const int tap = column - i * kStride;
      if (tap >= 0 && tap < kTaps) addProduct(sums[v][i], value, weights[tap]);
    }
  }

  /// Both pointers lie behind what is read through them, `weights` once it has moved on by a row: on Neoverse N1 a load
  /// with a negative offset needs no integer unit.
  HWY_INLINE void addRow(const float* next, const float*& weights) {
    weights = opaque(weights + kTaps * kBlock);
    const float* columns[kColumns];
    ONNXFOLD_UNROLLED for (int pass = 0; pass < kVectors; pass += kPerPass) {
      FloatVector w[kPerPass][kTaps];
      ONNXFOLD_UNROLLED for (int i = 0; i < kTaps * kPerPass; ++i) {
        const int tap = i / kPerPass, v = i % kPerPass;
        w[v][tap] = loadInPlace(weights + (tap - kTaps) * kBlock + (pass + v) * kLanes);
      }
      ONNXFOLD_UNROLLED for (int column = 0; column < kColumns; ++column) {
        if (pass == 0) {
          next = opaque(next);
          columns[column] = column == 0 ? left(next) : column == kColumns - 1 ? right(next) : next;
          next += stride;
          if (kSkipsPadding && (column < kHalf || column >= kColumns - kHalf)) {
            inside = opaque(inside);
            if ((inside >> column & 1) == 0) continue;
          }
        }
        ONNXFOLD_UNROLLED for (int v = pass; v < pass + kPerPass; ++v)
            addColumn(v, column, loadInPlace(columns[column] + v * kLanes - kWidth), w[v - pass]);
      }
    }
  }

  HWY_INLINE void accumulate(int64_t channel, const float* weights) {
    const int64_t offset = opaque(origin + channel);
    // Three short rows in a line are about 4% faster on x86.
    if (!kIsNeon && kTaps == 3 && firstRow == -3) {
      ONNXFOLD_UNROLLED for (int row = -3; row != 0; ++row) addRow(rowsEnd[row] + offset, weights);
    } else {
      for (int64_t row = firstRow; row != 0; row = kIsNeon ? opaque(row + 1) : row + 1)
        addRow(rowsEnd[row] + offset, weights);
    }
  }

  const float* const* rowsEnd;
  /// Counted from `rowsEnd`, so that the loop needs no comparison.
  int64_t firstRow;
  /// In floats: from a row's start to behind the first kWidth channels of the first column, and on to the next column.
  int64_t origin, stride;
  /// A bit for each column that is no padding.
  uint32_t inside;
  Redirection left, right;
  FloatVector sums[kVectors][kPixels];
};

/// The tiles that start from `from` to before `to`. The last one moves left to stay before `end`, and computes some
/// outputs again.
template <int kTaps, int kStride, int kPixels, int kVectors>
HWY_NOINLINE void convolveTiles(const DepthwiseRow& p, int64_t from, int64_t to, int64_t end, int64_t firstChannel,
                                int64_t endChannel) {
  for (int64_t next = from; next < to; next += kPixels) {
    const int64_t x = std::min(next, end - kPixels);
    Tile<kTaps, kStride, kPixels, kVectors> tile(p, x);
    const Outputs outputs(p, x);
    const float* weights = weightsOf(p, firstChannel, tile.kBlock);
    for (int64_t channel = firstChannel; channel < endChannel; channel += tile.kWidth) {
      outputs.start(tile.sums, channel);
      tile.accumulate(channel, weights);
      outputs.finish(tile.sums, channel);
      // Narrower tiles serve only a part of one block.
      weights += tile.kWidth == tile.kBlock ? p.weightStride : tile.kWidth;
    }
  }
}

template <int kTaps, int kStride, int kPixels>
HWY_INLINE void convolveSpan(const DepthwiseRow& p, int64_t from, int64_t to, int64_t end) {
  constexpr int kVectors = vectorsPerBlock(kTaps);
  constexpr int64_t kBlock = kVectors * kLanes;
  if (from >= to) return;
  const int64_t before = kVectors > 1 ? std::min(p.channels, -p.firstChannel & (kBlock - 1)) : 0;
  const int64_t after = before + (kVectors > 1 ? (p.channels - before) & -kBlock : 0);
  if (before > 0) convolveTiles<kTaps, kStride, kPixels, 1>(p, from, to, end, 0, before);
  if (before < after) convolveTiles<kTaps, kStride, kPixels, kVectors>(p, from, to, end, before, after);
  if (after < p.channels) convolveTiles<kTaps, kStride, kPixels, 1>(p, from, to, end, after, p.channels);
}

/// Any window, one pixel at a time.
HWY_NOINLINE void convolvePixels(const DepthwiseRow& p, int64_t from, int64_t to) {
  const int64_t block = vectorsPerBlock(p.taps) * kLanes;
  for (int64_t x = from; x < to; ++x) {
    const int64_t first = x * p.stride - p.pad;
    const Outputs outputs(p, x);
    int64_t begin = 0, end = p.taps;
    while (begin < end && first + begin * p.dilation < 0) ++begin;
    while (begin < end && first + (end - 1) * p.dilation >= p.inWidth) --end;
    for (int64_t channel = 0; channel < p.channels; channel += kLanes) {
      FloatVector sum[1][1];
      outputs.start(sum, channel);
      const float* weights = weightsOf(p, channel, block);
      for (int64_t row = 0; row < p.rowCount; ++row, weights += p.taps * block) {
        for (int64_t tap = begin; tap < end; ++tap) {
          const float* in = p.rows[row] + (first + tap * p.dilation) * p.inStride + channel;
          addProduct(sum[0][0], hn::LoadU(kFloats, in), hn::LoadU(kFloats, weights + tap * block));
        }
      }
      outputs.finish(sum, channel);
    }
  }
}

template <int kTaps, int kStride>
void convolveInTiles(const DepthwiseRow& p) {
  // The outputs that have no more than half a window in the padding.
  int64_t begin = 0, end = p.outWidth;
  while (begin < end && p.pad - begin * kStride > kTaps / 2) ++begin;
  while (begin < end && (end - 1) * kStride - p.pad + kTaps - p.inWidth > kTaps / 2) --end;
  if (end - begin < kNarrowTile) return convolvePixels(p, 0, p.outWidth);
  if (begin > 0) convolvePixels(p, 0, begin);
  int64_t x = begin;
  while (end - begin >= kWideTile && end - x > kNarrowTile && end - x != 2 * kNarrowTile) x += kWideTile;
  convolveSpan<kTaps, kStride, kWideTile>(p, begin, x, end);
  convolveSpan<kTaps, kStride, kNarrowTile>(p, x, end, end);
  if (end < p.outWidth) convolvePixels(p, end, p.outWidth);
}

void convolveRow(const DepthwiseRow& p) {
  if (p.dilation == 1 && p.stride <= 2) {
    switch (p.taps) {
      case 3: return p.stride == 1 ? convolveInTiles<3, 1>(p) : convolveInTiles<3, 2>(p);
      case 5: return p.stride == 1 ? convolveInTiles<5, 1>(p) : convolveInTiles<5, 2>(p);
      case 7: return p.stride == 1 ? convolveInTiles<7, 1>(p) : convolveInTiles<7, 2>(p);
    }
  }
  convolvePixels(p, 0, p.outWidth);
}

DepthwiseKernel chooseKernel(int64_t taps) { return {vectorsPerBlock(taps) * kLanes, convolveRow}; }

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

DepthwiseKernel depthwiseKernel(Isa isa, int64_t taps) { return ONNXFOLD_FOR_ISA(isa, chooseKernel)(taps); }

}  // namespace onnxfold::cpu
#endif
