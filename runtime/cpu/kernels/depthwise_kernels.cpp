#include "runtime/cpu/kernels/depthwise_kernels.h"

#include <algorithm>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

// Pixels per tile. Seven divides the widths of most networks' maps.
constexpr int kWideTile = 7, kNarrowTile = 4;

/// The vectors of channels that a tile holds, and whose weights lie side by side. On NEON they share the arithmetic
/// for their addresses, which would otherwise take as long as the multiply-adds.
constexpr int vectorsPerBlock(int64_t taps) { return !kIsNeon ? 1 : taps <= 3 ? 4 : 2; }

constexpr float kZeros[vectorsPerBlock(3) * kLanes] = {};

/// Hides where a value comes from. Otherwise the compiler keeps an offset or a flag for each column on the stack, and
/// makes branches of selections.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

HWY_INLINE const float* weightsOf(const DepthwiseRow& p, int64_t channel, uint64_t block) {
  return p.weights + channel / block * p.weightStride + channel % block;
}

template <int kVectors, int kPixels>
HWY_INLINE void start(const DepthwiseRow& p, FloatVector (&sums)[kVectors][kPixels], int64_t channel) {
  const float* bias = opaque(p.epilogue.bias ? p.epilogue.bias + channel : kZeros);
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
    ONNXFOLD_UNROLLED for (FloatVector& sum : sums[v]) sum = hn::LoadU(kFloats, bias + v * kLanes);
  }
}

/// Only a single vector may be partial.
template <int kVectors, int kPixels>
HWY_INLINE void finish(const DepthwiseRow& p, FloatVector (&sums)[kVectors][kPixels], int64_t x, int64_t channel) {
  const Epilogue& epilogue = p.epilogue;
  const int64_t count = p.channels - channel, stride = p.outStride;
  if (HWY_UNLIKELY(epilogue.residual)) {
    const float* residual = epilogue.at(x, channel).residual;
    ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, residual += epilogue.residualStride) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[v][i] += hn::LoadU(kFloats, residual + v * kLanes);
        pin(sums[v][i]);
      }
    }
  }
  const FloatVector low = hn::Set(kFloats, epilogue.low), high = hn::Set(kFloats, epilogue.high);
  float* out = p.out + x * stride + channel;
  if (kVectors > 1 || HWY_LIKELY(count >= kLanes)) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, out += stride) {
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        pin(sums[v][i]);
        hn::StoreU(clampVector(sums[v][i], low, high), kFloats, out + v * kLanes);
      }
    }
  } else {
    ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, out += stride)
        hn::StoreN(clampVector(sums[0][i], low, high), kFloats, out, count);
  }
}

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

/// Slides along the columns under kPixels outputs, so that each input is loaded once for all taps that read it.
/// Padding may cover up to half a window at either end. Goes on from `channel` while kVectors are left, and gives the
/// first channel that it has not done.
template <int kTaps, int kStride, int kPixels, int kVectors>
HWY_NOINLINE int64_t convolveChannels(const DepthwiseRow& p, int64_t x, int64_t channel) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps, kHalf = kTaps / 2;
  constexpr int64_t kBlock = vectorsPerBlock(kTaps) * kLanes, kWidth = kVectors * kLanes;
  // A branch for each of many vectors costs more than the few products that it saves.
  constexpr bool kSkipsPadding = kVectors <= 2;
  const int64_t first = x * kStride - p.pad, stride = p.inStride, rowCount = p.rowCount;
  const float *const *rowsEnd = opaque(p.rows + rowCount), *zeros = kSkipsPadding ? nullptr : opaque(kZeros + kWidth);
  const auto bitsUpTo = [](int64_t count) { return (1U << std::clamp<int64_t>(count, 0, kColumns)) - 1; };
  // A bit for each column.
  uint32_t inside = bitsUpTo(p.inWidth - first) & ~bitsUpTo(-first);
  for (; channel + (kVectors > 1 ? kWidth : 1) <= p.channels; channel += kWidth) {
    FloatVector sums[kVectors][kPixels];
    start(p, sums, channel);
    // Both kinds of pointer lie behind what they read: Arm's load with a negative offset needs no integer unit.
    const float* weights = weightsOf(p, channel, kBlock);
    const int64_t offset = opaque(first * stride + channel + kWidth);
    for (int64_t row = -rowCount; row != 0; row = opaque(row + 1)) {
      weights = opaque(weights + kTaps * kBlock);
      const float *next = rowsEnd[row] + offset, *columns[kColumns];
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        FloatVector w[kTaps];
        ONNXFOLD_UNROLLED for (int tap = 0; tap < kTaps; ++tap) w[tap] =
            loadInPlace(weights + (tap - kTaps) * kBlock + v * kLanes);
        ONNXFOLD_UNROLLED for (int column = 0; column < kColumns; ++column) {
          const bool isOuter = column < kHalf || column >= kColumns - kHalf;
          if (isOuter) inside = opaque(inside);
          const bool isPadding = isOuter && (inside >> column & 1) == 0;
          if (v == 0) {
            next = opaque(next);
            columns[column] = !kSkipsPadding && isPadding ? zeros : next;
            next += stride;
          }
          if (kSkipsPadding && HWY_UNLIKELY(isPadding)) continue;
          const FloatVector value = loadInPlace(columns[column] + v * kLanes - kWidth);
          ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i) {
            const int tap = column - i * kStride;
            if (tap >= 0 && tap < kTaps) addProduct(sums[v][i], value, w[tap]);
          }
        }
      }
    }
    finish(p, sums, x, channel);
  }
  return channel;
}

template <int kTaps, int kStride, int kPixels>
HWY_INLINE void convolveTile(const DepthwiseRow& p, int64_t x) {
  constexpr int kVectors = vectorsPerBlock(kTaps);
  const int64_t done = convolveChannels<kTaps, kStride, kPixels, kVectors>(p, x, 0);
  if (kVectors > 1 && done < p.channels) convolveChannels<kTaps, kStride, kPixels, 1>(p, x, done);
}

/// Any window, one pixel at a time.
HWY_NOINLINE void convolvePixels(const DepthwiseRow& p, int64_t from, int64_t to) {
  const int64_t block = vectorsPerBlock(p.taps) * kLanes;
  for (int64_t x = from; x < to; ++x) {
    const int64_t first = x * p.stride - p.pad;
    int64_t begin = 0, end = p.taps;
    while (begin < end && first + begin * p.dilation < 0) ++begin;
    while (begin < end && first + (end - 1) * p.dilation >= p.inWidth) --end;
    for (int64_t channel = 0; channel < p.channels; channel += kLanes) {
      FloatVector sum[1][1];
      start(p, sum, channel);
      const float* weights = weightsOf(p, channel, block);
      for (int64_t row = 0; row < p.rowCount; ++row, weights += p.taps * block) {
        for (int64_t tap = begin; tap < end; ++tap) {
          const float* in = p.rows[row] + (first + tap * p.dilation) * p.inStride + channel;
          addProduct(sum[0][0], hn::LoadU(kFloats, in), hn::LoadU(kFloats, weights + tap * block));
        }
      }
      finish(p, sum, x, channel);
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
  // The last tile moves left to fit, and computes some outputs again.
  for (int64_t x = begin; x < end;) {
    if (end - begin >= kWideTile && end - x > kNarrowTile && end - x != 2 * kNarrowTile) {
      convolveTile<kTaps, kStride, kWideTile>(p, std::min(x, end - kWideTile));
      x += kWideTile;
    } else {
      convolveTile<kTaps, kStride, kNarrowTile>(p, std::min(x, end - kNarrowTile));
      x += kNarrowTile;
    }
  }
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
