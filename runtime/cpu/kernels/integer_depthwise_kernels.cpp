#include <algorithm>

#define ONNXFOLD_KERNELS_USE_VNNI
#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/integer_depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/integers-inl.h"

// The bytes of neighbouring input rows are interleaved first, so that a lane holds one channel's column of taps, and a
// 3x3 kernel takes three dot products. Narrowing undoes the order in which that leaves the channels.

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

template <DotFormat kFormat, int64_t kBlock>
struct Depthwise {
  using IntTag = hn::FixedTag<int32_t, kBlock / 4>;
  using Sums = hn::Vec<IntTag>;
  using Bytes = typename Narrower<IntTag>::Bytes;
  static constexpr IntTag kInts{};
  static constexpr auto kBytes = Narrower<IntTag>::kBytes;
  static constexpr auto kShorts = Narrower<IntTag>::kShorts;
  static constexpr int64_t kStep = kBlock / 4;
  static constexpr int kPixels = kRegisters == 32 ? IntegerDepthwiseRow::kSparePixels + 1 : 2;
  static constexpr int kGroup = elementsPerGroup(kFormat);

  static HWY_INLINE void storeInterleaved(const Bytes (&rows)[kGroup], int32_t* to) {
    // A pair is a quad whose odd bytes are 0.
    const Bytes second = kGroup == 4 ? rows[1] : hn::Zero(kBytes), fourth = kGroup == 4 ? rows[kGroup - 1] : second;
    const Bytes first = rows[0], third = rows[kGroup / 2];
    const auto lowTop = hn::BitCast(kShorts, hn::InterleaveLower(kBytes, first, second));
    const auto lowBottom = hn::BitCast(kShorts, hn::InterleaveLower(kBytes, third, fourth));
    const auto highTop = hn::BitCast(kShorts, hn::InterleaveUpper(kBytes, first, second));
    const auto highBottom = hn::BitCast(kShorts, hn::InterleaveUpper(kBytes, third, fourth));
    hn::Store(hn::BitCast(kInts, hn::InterleaveLower(kShorts, lowTop, lowBottom)), kInts, to);
    hn::Store(hn::BitCast(kInts, hn::InterleaveUpper(kShorts, lowTop, lowBottom)), kInts, to + kStep);
    hn::Store(hn::BitCast(kInts, hn::InterleaveLower(kShorts, highTop, highBottom)), kInts, to + 2 * kStep);
    hn::Store(hn::BitCast(kInts, hn::InterleaveUpper(kShorts, highTop, highBottom)), kInts, to + 3 * kStep);
  }

  static HWY_INLINE void interleaveRows(const IntegerDepthwiseRow& row, int64_t channel) {
    const int64_t end = row.firstPixel + (row.outputs - 1) * row.stride + (row.taps - 1) * row.dilation + 1;
    const Bytes flip = hn::Set(kBytes, row.flip), zero = hn::Set(kBytes, row.zero);
    for (int64_t group = 0; group < row.rowGroups; ++group) {
      const uint8_t* sources[kGroup];
      ONNXFOLD_UNROLLED for (int i = 0; i < kGroup; ++i) sources[i] = row.rows[group * kGroup + i] + channel;
      int32_t* to = row.scratch + group * kBlock;
      for (int64_t x = row.firstPixel; x < end; ++x, to += row.rowGroups * kBlock) {
        const bool inside = static_cast<uint64_t>(x) < static_cast<uint64_t>(row.width);
        Bytes taps[kGroup];
        ONNXFOLD_UNROLLED for (int i = 0; i < kGroup; ++i) {
          taps[i] = hn::Xor(inside ? loadUpTo(kBytes, sources[i] + x * row.channels, row.channels) : zero, flip);
        }
        storeInterleaved(taps, to);
      }
    }
  }

  static HWY_INLINE void sumPixels(const IntegerDepthwiseRow& row, const int32_t* pixels, const int32_t* weights,
                                   Sums (&sums)[kPixels][4]) {
    const int64_t pitch = row.rowGroups * kBlock;
    for (int64_t tap = 0; tap < row.taps; ++tap, pixels += row.dilation * pitch) {
      for (int64_t offset = 0; offset < pitch; offset += kBlock, weights += kBlock) {
        ONNXFOLD_UNROLLED for (int v = 0; v < 4; ++v) {
          const Sums weight = hn::Load(kInts, weights + v * kStep);
          ONNXFOLD_UNROLLED for (int p = 0; p < kPixels; ++p) {
            const Sums activations = hn::Load(kInts, pixels + p * row.stride * pitch + offset + v * kStep);
            sums[p][v] = addDot<kFormat>(sums[p][v], activations, weight);
          }
        }
      }
    }
  }

  static HWY_INLINE void runBlock(const IntegerDepthwiseRow& row, int64_t place) {
    const int64_t channel = std::max<int64_t>(0, std::min(place, row.channels - kBlock));
    interleaveRows(row, channel);
    const Narrower<IntTag> narrow(row.narrowing);
    const ColumnTerms terms = row.terms.from(place);
    for (int64_t x = 0; x < row.outputs; x += kPixels) {
      Sums sums[kPixels][4];
      ONNXFOLD_UNROLLED for (int v = 0; v < 4; ++v) {
        ONNXFOLD_UNROLLED for (int p = 0; p < kPixels; ++p) sums[p][v] = hn::LoadU(kInts, terms.start + v * kStep);
      }
      sumPixels(row, row.scratch + x * row.stride * row.rowGroups * kBlock,
                row.weights + place * row.taps * row.rowGroups, sums);
      ONNXFOLD_UNROLLED for (int p = 0; p < kPixels; ++p) {
        if (x + p >= row.outputs) break;
        ONNXFOLD_UNROLLED for (int v = 0; v < 4; ++v) sums[p][v] = requantize(sums[p][v], terms, v * kStep);
        storeUpTo(narrow(sums[p][0], sums[p][1], sums[p][2], sums[p][3]), kBytes,
                  row.out + (x + p) * row.channels + channel, row.channels);
      }
    }
  }

  static void run(const IntegerDepthwiseRow& given) {
    // A copy, which the stores cannot alias.
    const IntegerDepthwiseRow row = given;
    for (int64_t place = 0; place < row.channels; place += kBlock) runBlock(row, place);
  }
};

template <DotFormat kFormat>
IntegerDepthwiseKernel kernelFor([[maybe_unused]] int64_t channels) {
  constexpr int64_t kWide = 4 * kLanes;
  if constexpr (kWide == 64) {
    const int64_t idle = -channels & (kWide - 1);
    if (idle >= kWide / 2 && channels < 4 * kWide) return {kFormat, kWide / 2, Depthwise<kFormat, kWide / 2>::run};
  }
  return {kFormat, kWide, Depthwise<kFormat, kWide>::run};
}

IntegerDepthwiseKernel chooseKernel(int64_t channels, bool wideWeights) {
  const bool needsPairs = wideWeights || (kIsNeon && armDot() == ArmDot::None);
  if (needsPairs) return kernelFor<DotFormat::Pairs>(channels);
  return kernelFor<kBestFormat>(channels);
}

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

IntegerDepthwiseKernel integerDepthwiseKernel(Isa isa, int64_t channels, bool wideWeights) {
  return ONNXFOLD_FOR_ISA(isa, chooseKernel)(channels, wideWeights);
}

}  // namespace onnxfold::cpu
#endif
