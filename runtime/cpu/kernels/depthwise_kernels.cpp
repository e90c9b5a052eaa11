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

HWY_INLINE FloatVector biasOf(const DepthwiseRow& p, int64_t channel) {
  return p.epilogue.bias ? hn::LoadU(kFloats, p.epilogue.bias + channel) : hn::Zero(kFloats);
}

template <int kPixels>
HWY_INLINE void finish(const DepthwiseRow& p, FloatVector (&sums)[kPixels], int64_t x, int64_t channel) {
  const Epilogue& epilogue = p.epilogue;
  const int64_t count = p.channels - channel, stride = p.outStride;
  if (HWY_UNLIKELY(epilogue.residual)) {
    const float* residual = epilogue.at(x, channel).residual;
    ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i) sums[i] +=
        hn::LoadU(kFloats, residual + i * epilogue.residualStride);
  }
  const FloatVector low = hn::Set(kFloats, epilogue.low), high = hn::Set(kFloats, epilogue.high);
  ONNXFOLD_UNROLLED for (FloatVector& sum : sums) sum = clampVector(sum, low, high);
  float* out = p.out + x * stride + channel;
  if (HWY_LIKELY(count >= kLanes)) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, out += stride) hn::StoreU(sums[i], kFloats, out);
  } else {
    ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i, out += stride) hn::StoreN(sums[i], kFloats, out, count);
  }
}

/// Slides along the columns under kPixels outputs, so that each input is loaded once for all taps that read it.
/// Padding is skipped, not read. It may cover up to half a window at either end.
template <int kTaps, int kStride, int kPixels>
HWY_NOINLINE void convolveTile(const DepthwiseRow& p, int64_t x) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const int64_t first = x * kStride - p.pad, stride = p.inStride;
  const int64_t begin = -first, end = p.inWidth - first;
  for (int64_t channel = 0; channel < p.channels; channel += kLanes) {
    FloatVector sums[kPixels];
    ONNXFOLD_UNROLLED for (FloatVector& sum : sums) sum = biasOf(p, channel);
    const float* weights = p.weights + channel / kLanes * p.weightStride;
    for (int64_t row = 0; row < p.rowCount; ++row, weights += kTaps * kLanes) {
      FloatVector w[kTaps];
      ONNXFOLD_UNROLLED for (int tap = 0; tap < kTaps; ++tap) w[tap] = hn::LoadU(kFloats, weights + tap * kLanes);
      const float* in = p.rows[row] + first * stride + channel;
      ONNXFOLD_UNROLLED for (int column = 0; column < kColumns; ++column, in += stride) {
        // One running pointer, where the compiler would keep an offset per column on the stack.
        asm("" : "+r"(in));
        if (column < kTaps / 2 && column < begin) continue;
        if (column >= kColumns - kTaps / 2 && column >= end) continue;
        FloatVector value = hn::LoadU(kFloats, in);
        pin(value);
        ONNXFOLD_UNROLLED for (int i = 0; i < kPixels; ++i) {
          const int tap = column - i * kStride;
          if (tap >= 0 && tap < kTaps) addProduct(sums[i], value, w[tap]);
        }
      }
    }
    finish(p, sums, x, channel);
  }
}

/// Any window, one pixel at a time.
HWY_NOINLINE void convolvePixels(const DepthwiseRow& p, int64_t from, int64_t to) {
  for (int64_t x = from; x < to; ++x) {
    const int64_t first = x * p.stride - p.pad;
    int64_t begin = 0, end = p.taps;
    while (begin < end && first + begin * p.dilation < 0) ++begin;
    while (begin < end && first + (end - 1) * p.dilation >= p.inWidth) --end;
    for (int64_t channel = 0; channel < p.channels; channel += kLanes) {
      FloatVector sum[1] = {biasOf(p, channel)};
      const float* weights = p.weights + channel / kLanes * p.weightStride;
      for (int64_t row = 0; row < p.rowCount; ++row, weights += p.taps * kLanes) {
        for (int64_t tap = begin; tap < end; ++tap) {
          const float* in = p.rows[row] + (first + tap * p.dilation) * p.inStride + channel;
          addProduct(sum[0], hn::LoadU(kFloats, in), hn::LoadU(kFloats, weights + tap * kLanes));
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

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

DepthwiseKernel& depthwiseKernel(Isa isa) { return ONNXFOLD_FOR_ISA(isa, convolveRow); }

}  // namespace onnxfold::cpu
#endif
