#include "runtime/cpu/kernels/winograd_kernels.h"

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/winograd_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE FloatVector times(float factor, FloatVector x) { return hn::Set(kFloats, factor) * x; }
HWY_INLINE FloatVector plusTimes(FloatVector base, float factor, FloatVector x) {
  return hn::MulAdd(hn::Set(kFloats, factor), x, base);
}

/// F(2, 3), by interpolation at 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr int kOutputs = 2, kPoints = 4;

  static HWY_INLINE void weights(const FloatVector* g, FloatVector* u) {
    u[0] = g[0];
    u[1] = times(0.5F, g[0] + g[2] + g[1]);
    u[2] = times(0.5F, g[0] + g[2] - g[1]);
    u[3] = g[2];
  }

  static HWY_INLINE void input(const FloatVector* d, FloatVector* v) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }

  static HWY_INLINE void output(const FloatVector* m, FloatVector* y) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

/// F(4, 3), by interpolation at 0, a, -a, b, -b and infinity. These points lose less accuracy than 1 and 2 do.
struct FourOutputs {
  static constexpr int kOutputs = 4, kPoints = 6;
  static constexpr float kA = 0.625F, kB = 1.5F, kA2 = kA * kA, kB2 = kB * kB;

  /// The weights' polynomial at p and -p, over the product of p's distances from the other points.
  static HWY_INLINE void evaluate(const FloatVector* g, float p, float otherSquared, FloatVector* u) {
    const float scale = 1 / (2 * p * p * (p * p - otherSquared));
    const FloatVector even = plusTimes(g[0], p * p, g[2]);
    u[0] = times(scale, plusTimes(even, p, g[1]));
    u[1] = times(scale, plusTimes(even, -p, g[1]));
  }

  static HWY_INLINE void weights(const FloatVector* g, FloatVector* u) {
    u[0] = times(1 / (kA2 * kB2), g[0]);
    evaluate(g, kA, kB2, u + 1);
    evaluate(g, kB, kA2, u + 3);
    u[5] = g[2];
  }

  static HWY_INLINE void input(const FloatVector* d, FloatVector* v) {
    const FloatVector evenA = plusTimes(d[4], -kB2, d[2]), oddA = plusTimes(d[3], -kB2, d[1]);
    const FloatVector evenB = plusTimes(d[4], -kA2, d[2]), oddB = plusTimes(d[3], -kA2, d[1]);
    v[0] = plusTimes(plusTimes(d[4], -(kA2 + kB2), d[2]), kA2 * kB2, d[0]);
    v[1] = plusTimes(evenA, kA, oddA);
    v[2] = plusTimes(evenA, -kA, oddA);
    v[3] = plusTimes(evenB, kB, oddB);
    v[4] = plusTimes(evenB, -kB, oddB);
    v[5] = plusTimes(plusTimes(d[5], -(kA2 + kB2), d[3]), kA2 * kB2, d[1]);
  }

  static HWY_INLINE void output(const FloatVector* m, FloatVector* y) {
    const FloatVector evenA = m[1] + m[2], oddA = m[1] - m[2], evenB = m[3] + m[4], oddB = m[3] - m[4];
    y[0] = m[0] + evenA + evenB;
    y[1] = plusTimes(times(kA, oddA), kB, oddB);
    y[2] = plusTimes(times(kA2, evenA), kB2, evenB);
    y[3] = plusTimes(plusTimes(m[5], kA2 * kA, oddA), kB2 * kB, oddB);
  }
};

template <int kCount>
HWY_INLINE void storePoints(const FloatVector (&values)[kCount], float*& to, int64_t stride) {
  ONNXFOLD_UNROLLED for (const FloatVector& value : values) {
    hn::StoreU(value, kFloats, to);
    to += stride;
  }
}

// Each transform works along one axis into `half`, and then along the other.

template <class F>
void transformWeights(const float* weights, int64_t channels, float* points, int64_t pointStride) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    FloatVector half[F::kPoints][3], in[3], out[F::kPoints];
    for (int x = 0; x < 3; ++x) {
      ONNXFOLD_UNROLLED for (int y = 0; y < 3; ++y) in[y] =
          hn::LoadU(kFloats, weights + (y * 3 + x) * channels + channel);
      F::weights(in, out);
      ONNXFOLD_UNROLLED for (int y = 0; y < F::kPoints; ++y) half[y][x] = out[y];
    }
    float* to = points + channel;
    for (const auto& row : half) {
      F::weights(row, out);
      storePoints(out, to, pointStride);
    }
  }
}

template <class F>
void transformInput(const float* const* pixels, int64_t channels, float* points, int64_t pointStride) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    FloatVector half[F::kPoints][F::kPoints], in[F::kPoints], out[F::kPoints];
    ONNXFOLD_UNROLLED for (int x = 0; x < F::kPoints; ++x) {
      ONNXFOLD_UNROLLED for (int y = 0; y < F::kPoints; ++y) {
        in[y] = hn::LoadU(kFloats, pixels[y * F::kPoints + x] + channel);
        pin(in[y]);
      }
      F::input(in, out);
      ONNXFOLD_UNROLLED for (int y = 0; y < F::kPoints; ++y) half[y][x] = out[y];
    }
    float* to = points + channel;
    ONNXFOLD_UNROLLED for (const auto& row : half) {
      F::input(row, out);
      storePoints(out, to, pointStride);
    }
  }
}

template <class F>
void transformOutput(const float* points, int64_t pointStride, const WinogradTarget& where) {
  // A copy, which the stores cannot alias.
  const WinogradTarget target = where;
  const Epilogue& epilogue = target.epilogue;
  const FloatVector low = hn::Set(kFloats, epilogue.low), high = hn::Set(kFloats, epilogue.high);
  for (int64_t channel = 0; channel < target.channels; channel += kLanes) {
    FloatVector half[F::kPoints][F::kOutputs], in[F::kPoints], out[F::kOutputs];
    const float* from = points + channel;
    ONNXFOLD_UNROLLED for (auto& row : half) {
      ONNXFOLD_UNROLLED for (int x = 0; x < F::kPoints; ++x, from += pointStride) in[x] = hn::LoadU(kFloats, from);
      F::output(in, row);
    }
    const FloatVector bias = epilogue.bias ? hn::LoadU(kFloats, epilogue.bias + channel) : hn::Zero(kFloats);
    for (int64_t x = 0; x < target.columns; ++x) {
      ONNXFOLD_UNROLLED for (int y = 0; y < F::kPoints; ++y) in[y] = half[y][x];
      F::output(in, out);
      ONNXFOLD_UNROLLED for (int y = 0; y < F::kOutputs; ++y) {
        if (y >= target.rows) break;
        const int64_t pixel = y * target.imageWidth + x;
        FloatVector value = out[y] + bias;
        if (epilogue.residual)
          value += hn::LoadU(kFloats, epilogue.residual + pixel * epilogue.residualStride + channel);
        storeSome(clampVector(value, low, high), target.out + pixel * target.pixelStride + channel,
                  target.channels - channel);
      }
    }
  }
}

template <class F>
constexpr WinogradKernels kKernelsOf = {transformWeights<F>, transformInput<F>, transformOutput<F>};
constexpr WinogradKernels kWinogradKernels[] = {kKernelsOf<TwoOutputs>, kKernelsOf<FourOutputs>};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const WinogradKernels& winogradKernels(Isa isa, int64_t tile) {
  return ONNXFOLD_FOR_ISA(isa, kWinogradKernels)[tile == 2 ? 0 : 1];
}

}  // namespace onnxfold::cpu
#endif
