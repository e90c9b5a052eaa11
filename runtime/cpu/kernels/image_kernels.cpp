#include "runtime/cpu/kernels/image_kernels.h"

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/image_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

template <bool kLargest>
HWY_INLINE FloatVector combine(FloatVector total, FloatVector x) {
  if constexpr (!kLargest) return total + x;
#if HWY_ARCH_ARM_A64
  return FloatVector(vmaxq_f32(total.raw, x.raw));
#else
  // Max gives its second operand if either is NaN.
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Max(x, total));
#endif
}

/// The hardware does not follow the zigzag of a window, so each load also fetches for a window further along.
HWY_INLINE FloatVector loadAhead(const float* from, const PixelWindow& window) {
  constexpr int64_t kPixelsAhead = 8;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(from) + kPixelsAhead * window.columnStride * sizeof(float);
  __builtin_prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(performance-no-int-to-ptr)
  return hn::LoadU(kFloats, from);
}

template <bool kLargest, int kVectors>
HWY_INLINE void reduceChannels(const PixelWindow& window, int64_t channel, float scale, float* out) {
  FloatVector totals[kVectors] = {};
  for (int64_t z = 0; z < window.planes; ++z) {
    for (int64_t y = 0; y < window.rows; ++y) {
      // A total per row keeps the chains short, and the rounding error of a large window small.
      FloatVector parts[kVectors];
      const float* pixel = window.first + z * window.planeStride + y * window.rowStride + channel;
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) parts[v] = loadAhead(pixel + v * kLanes, window);
      for (int64_t x = 1; x < window.columns; ++x) {
        pixel += window.columnStride;
        ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
          parts[v] = combine<kLargest>(parts[v], loadAhead(pixel + v * kLanes, window));
        }
      }
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) totals[v] =
          y + z == 0 ? parts[v] : combine<kLargest>(totals[v], parts[v]);
    }
  }
  ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v, channel += kLanes) {
    storeSome(kLargest ? totals[v] : totals[v] * hn::Set(kFloats, scale), out + channel, window.channels - channel);
  }
}

template <bool kLargest>
void reduceWindow(const PixelWindow& window, float scale, float* out) {
  int64_t channel = 0;
  for (; window.channels - channel > 3 * kLanes; channel += 4 * kLanes)
    reduceChannels<kLargest, 4>(window, channel, scale, out);
  if (window.channels - channel > kLanes) {
    reduceChannels<kLargest, 2>(window, channel, scale, out);
    channel += 2 * kLanes;
  }
  if (channel < window.channels) reduceChannels<kLargest, 1>(window, channel, scale, out);
}

void largest(const PixelWindow& window, float* out) { reduceWindow<true>(window, 1, out); }

void blend(const float* const* sources, const float* weights, int64_t taps, int64_t count, float* out) {
  const float* first = sources[0];
  const FloatVector firstWeight = hn::Set(kFloats, weights[0]);
  for (int64_t i = 0; i < count; i += kLanes) {
    FloatVector sum = firstWeight * hn::LoadU(kFloats, first + i);
    for (int64_t tap = 1; tap < taps; ++tap) {
      sum = hn::MulAdd(hn::Set(kFloats, weights[tap]), hn::LoadU(kFloats, sources[tap] + i), sum);
    }
    storeSome(sum, out + i, count - i);
  }
}

/// Calls `visit` with each pixel's unsigned bytes from `channel` on.
template <class Tag, class Visit>
HWY_INLINE void forEachPixel(Tag tag, const ByteWindow& window, int64_t channel, const Visit& visit) {
  const auto flip = hn::Set(tag, window.flip);
  for (int64_t y = 0; y < window.rows; ++y) {
    const uint8_t* pixel = window.first + y * window.rowStride + channel;
    for (int64_t x = 0; x < window.columns; ++x, pixel += window.columnStride) visit(hn::LoadU(tag, pixel) ^ flip);
  }
}

void largestByte(const ByteWindow& given, uint8_t* out) {
  // A copy, which the stores cannot alias.
  const ByteWindow window = given;
  const hn::ScalableTag<uint8_t> bytes;
  for (int64_t channel = 0; channel < window.channels; channel += 4 * kLanes) {
    auto largest = hn::Zero(bytes);
    forEachPixel(bytes, window, channel, [&](auto x) HWY_ATTR { largest = hn::Max(largest, x); });
    hn::StoreN(largest ^ hn::Set(bytes, window.flip), bytes, out + channel, window.channels - channel);
  }
}

void scaledByteSum(const ByteWindow& given, const ByteScaling& scaling, uint8_t* out) {
  const ByteWindow window = given;
  const hn::RebindToSigned<FloatTag> ints;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  const hn::Twice<decltype(bytes)> twice;
  const auto start = hn::Set(ints, -scaling.bias), zero = hn::Set(ints, scaling.zero);
  const FloatVector scale = hn::Set(kFloats, scaling.scale), limit = hn::Set(kFloats, 256);
  const auto flip = hn::Set(twice, scaling.flip);
  const auto narrowed = [&](auto sums) HWY_ATTR {
    const FloatVector steps = clampVector(hn::ConvertTo(kFloats, sums) * scale, hn::Neg(limit), limit);
    return hn::DemoteTo(bytes, hn::NearestInt(steps) + zero);
  };
  for (int64_t channel = 0; channel < window.channels; channel += 2 * kLanes) {
    auto low = start, high = start;
    forEachPixel(twice, window, channel, [&](auto x) HWY_ATTR {
      low += hn::PromoteTo(ints, hn::LowerHalf(bytes, x));
      high += hn::PromoteTo(ints, hn::UpperHalf(bytes, x));
    });
    hn::StoreN(hn::Combine(twice, narrowed(high), narrowed(low)) ^ flip, twice, out + channel,
               window.channels - channel);
  }
}

constexpr ImageKernels kImageKernels = {largest, reduceWindow<false>, blend, largestByte, scaledByteSum};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const ImageKernels& imageKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kImageKernels); }

}  // namespace onnxfold::cpu
#endif
