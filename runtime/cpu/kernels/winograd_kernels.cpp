#include "runtime/cpu/kernels/winograd_kernels.h"

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/winograd_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

// Every factor is a constant once the loops are unrolled, and then these tests cost nothing.

HWY_INLINE FloatVector times(float factor, FloatVector x) { return factor == 1 ? x : hn::Set(kFloats, factor) * x; }

HWY_INLINE FloatVector plusTimes(FloatVector base, float factor, FloatVector x) {
  if (factor == 1 || factor == -1) return factor == 1 ? base + x : base - x;
  return hn::MulAdd(hn::Set(kFloats, factor), x, base);
}

/// Interpolation at 0, at one to three pairs of points p and -p, and at infinity.
struct Interpolation {
  static constexpr int kMaxPairs = 3;

  explicit constexpr Interpolation(int pairs) {
    // For two pairs, these lose less accuracy than 1 and 2 do.
    constexpr float kChoices[][kMaxPairs] = {{1}, {0.625F, 1.5F}, {0.5F, 1, 2}};
    for (int i = 0; i < pairs; ++i) {
      powers[i][0] = 1;
      for (int k = 1; k < 8; ++k) powers[i][k] = powers[i][k - 1] * kChoices[pairs - 1][i];
    }
    for (int i = 0; i <= pairs; ++i) {
      float* product = products[i];
      product[0] = 1;
      norms[i] = i < pairs ? 2 * powers[i][2] : 1;
      for (int other = 0; other < pairs; ++other) {
        if (other == i) continue;
        const float square = powers[other][2];
        for (int j = kMaxPairs; j >= 0; --j) product[j] = (j > 0 ? product[j - 1] : 0) - square * product[j];
        norms[i] *= (i < pairs ? powers[i][2] : 0) - square;
      }
    }
  }

  float powers[kMaxPairs][8] = {};
  /// The product of (s - p^2) over all pairs but the i-th, by rising powers of s. The last is that over all pairs.
  float products[kMaxPairs + 1][kMaxPairs + 1] = {};
  /// The product of a point's distances from all other finite ones. The last is that of 0.
  float norms[kMaxPairs + 1] = {};
};

/// Toom and Cook's F(outputs, taps) along one axis. A pair of points shares its even and its odd terms.
template <int kOutputCount, int kTapCount>
struct Transform {
  static constexpr int kOutputs = kOutputCount, kTaps = kTapCount, kPoints = kOutputs + kTaps - 1;
  static constexpr int kPairs = kPoints / 2 - 1;
  static constexpr Interpolation kAt{kPairs};

  /// Every second value times a polynomial whose leading coefficient is 1.
  static HWY_INLINE FloatVector combine(const float* coefficients, int degree, const FloatVector* values) {
    FloatVector sum = values[2 * degree];
    ONNXFOLD_UNROLLED for (int j = 0; j < degree; ++j) sum = plusTimes(sum, coefficients[j], values[2 * j]);
    return sum;
  }

  static HWY_INLINE void weights(const FloatVector* g, FloatVector* u) {
    u[0] = times(1 / kAt.norms[kPairs], g[0]);
    ONNXFOLD_UNROLLED for (int i = 0; i < kPairs; ++i) {
      FloatVector parts[2] = {g[0], times(kAt.powers[i][1], g[1])};
      ONNXFOLD_UNROLLED for (int k = 2; k < kTaps; ++k) parts[k % 2] = plusTimes(parts[k % 2], kAt.powers[i][k], g[k]);
      u[2 * i + 1] = times(1 / kAt.norms[i], parts[0] + parts[1]);
      u[2 * i + 2] = times(1 / kAt.norms[i], parts[0] - parts[1]);
    }
    u[kPoints - 1] = g[kTaps - 1];
  }

  static HWY_INLINE void input(const FloatVector* d, FloatVector* v) {
    v[0] = combine(kAt.products[kPairs], kPairs, d);
    ONNXFOLD_UNROLLED for (int i = 0; i < kPairs; ++i) {
      const FloatVector even = combine(kAt.products[i], kPairs - 1, d + 2),
                        odd = combine(kAt.products[i], kPairs - 1, d + 1);
      v[2 * i + 1] = plusTimes(even, kAt.powers[i][1], odd);
      v[2 * i + 2] = plusTimes(even, -kAt.powers[i][1], odd);
    }
    v[kPoints - 1] = combine(kAt.products[kPairs], kPairs, d + 1);
  }

  static HWY_INLINE void output(const FloatVector* m, FloatVector* y) {
    ONNXFOLD_UNROLLED for (int i = 0; i < kPairs; ++i) {
      const FloatVector parts[2] = {m[2 * i + 1] + m[2 * i + 2], m[2 * i + 1] - m[2 * i + 2]};
      ONNXFOLD_UNROLLED for (int k = 0; k < kOutputs; ++k) {
        y[k] = i == 0 ? times(kAt.powers[i][k], parts[k % 2]) : plusTimes(y[k], kAt.powers[i][k], parts[k % 2]);
      }
    }
    y[0] += m[0];
    y[kOutputs - 1] += m[kPoints - 1];
  }
};

/// For an axis along which the window has one tap.
struct Untransformed {
  static constexpr int kOutputs = 1, kTaps = 1, kPoints = 1;

  static HWY_INLINE void weights(const FloatVector* g, FloatVector* u) { *u = *g; }
  static HWY_INLINE void input(const FloatVector* d, FloatVector* v) { *v = *d; }
  static HWY_INLINE void output(const FloatVector* m, FloatVector* y) { *y = *m; }
};

template <int kCount>
HWY_INLINE void storePoints(const FloatVector (&values)[kCount], float*& to, int64_t stride) {
  ONNXFOLD_UNROLLED for (const FloatVector& value : values) {
    hn::StoreU(value, kFloats, to);
    to += stride;
  }
}

// Each transform works along one axis into `half`, and then along the other.

template <class Y, class X>
void transformWeights(const float* weights, int64_t channels, float* points, int64_t pointStride) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    FloatVector half[Y::kPoints][X::kTaps], in[Y::kTaps], column[Y::kPoints], out[X::kPoints];
    for (int x = 0; x < X::kTaps; ++x) {
      ONNXFOLD_UNROLLED for (int y = 0; y < Y::kTaps; ++y) {
        in[y] = hn::LoadU(kFloats, weights + (y * X::kTaps + x) * channels + channel);
      }
      Y::weights(in, column);
      ONNXFOLD_UNROLLED for (int y = 0; y < Y::kPoints; ++y) half[y][x] = column[y];
    }
    float* to = points + channel;
    for (const auto& row : half) {
      X::weights(row, out);
      storePoints(out, to, pointStride);
    }
  }
}

template <class Y, class X>
void transformInput(const float* const* pixels, int64_t channels, float* points, int64_t pointStride) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    FloatVector half[Y::kPoints][X::kPoints], in[Y::kPoints], column[Y::kPoints], out[X::kPoints];
    ONNXFOLD_UNROLLED for (int x = 0; x < X::kPoints; ++x) {
      ONNXFOLD_UNROLLED for (int y = 0; y < Y::kPoints; ++y) {
        in[y] = hn::LoadU(kFloats, pixels[y * X::kPoints + x] + channel);
        pin(in[y]);
      }
      Y::input(in, column);
      ONNXFOLD_UNROLLED for (int y = 0; y < Y::kPoints; ++y) half[y][x] = column[y];
    }
    float* to = points + channel;
    ONNXFOLD_UNROLLED for (const auto& row : half) {
      X::input(row, out);
      storePoints(out, to, pointStride);
    }
  }
}

template <class Y, class X>
void transformOutput(const float* points, int64_t pointStride, const WinogradTarget& where) {
  // A copy, which the stores cannot alias.
  const WinogradTarget target = where;
  const Epilogue& epilogue = target.epilogue;
  const FloatVector low = hn::Set(kFloats, epilogue.low), high = hn::Set(kFloats, epilogue.high);
  for (int64_t channel = 0; channel < target.channels; channel += kLanes) {
    FloatVector half[Y::kPoints][X::kOutputs], in[X::kPoints], column[Y::kPoints], out[Y::kOutputs];
    const float* from = points + channel;
    ONNXFOLD_UNROLLED for (auto& row : half) {
      ONNXFOLD_UNROLLED for (int x = 0; x < X::kPoints; ++x, from += pointStride) in[x] = hn::LoadU(kFloats, from);
      X::output(in, row);
    }
    const FloatVector bias = epilogue.bias ? hn::LoadU(kFloats, epilogue.bias + channel) : hn::Zero(kFloats);
    for (int64_t x = 0; x < target.columns; ++x) {
      ONNXFOLD_UNROLLED for (int y = 0; y < Y::kPoints; ++y) column[y] = half[y][x];
      Y::output(column, out);
      ONNXFOLD_UNROLLED for (int y = 0; y < Y::kOutputs; ++y) {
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

template <class Y, class X = Y>
constexpr WinogradKernels kVariant = {{Y::kOutputs, Y::kTaps},
                                      {X::kOutputs, X::kTaps},
                                      transformWeights<Y, X>,
                                      transformInput<Y, X>,
                                      transformOutput<Y, X>};

constexpr WinogradKernels kVariants[] = {
    kVariant<Transform<2, 3>>,
    kVariant<Transform<4, 3>>,
    kVariant<Transform<2, 5>>,
    kVariant<Untransformed, Transform<4, 3>>,
    kVariant<Transform<4, 3>, Untransformed>,
    kVariant<Untransformed, Transform<2, 7>>,
    kVariant<Transform<2, 7>, Untransformed>,
};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

std::span<const WinogradKernels> winogradKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kVariants); }

}  // namespace onnxfold::cpu
#endif
