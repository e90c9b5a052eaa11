#include <algorithm>
#include <cmath>

#include "core/ops/math_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

constexpr double kFullTurn = 6.28318530717958647693;

/// Cooley and Tukey's transform for any length. Complex numbers are pairs of doubles.
class Fourier {
 public:
  Fourier(int64_t length, bool inverse)
      : length_(length), roots_(Reals::filled({length, 2})), terms_(Reals::filled({length, 2})) {
    for (int64_t i = 0; i < length; ++i) {
      // Whole quarter turns are taken out, so that the roots on the axes are exact.
      const double angle = kFullTurn / 4 * static_cast<double>(4 * i % length) / static_cast<double>(length);
      double cosine = std::cos(angle), sine = std::sin(angle);
      for (int64_t quarter = 4 * i / length; quarter > 0; --quarter) sine = std::exchange(cosine, -sine);
      roots_[2 * i] = cosine;
      roots_[2 * i + 1] = inverse ? sine : -sine;
    }
  }

  /// Transforms every step-th number of `from`, so length / step of them.
  void transform(const double* from, double* to, int64_t step = 1) const {
    const int64_t count = length_ / step, radix = smallestFactor(count), part = count / radix;
    for (int64_t r = 0; r < radix; ++r) {
      if (part > 1)
        transform(from + 2 * r * step, to + 2 * r * part, step * radix);
      else
        std::copy_n(from + 2 * r * step, 2, to + 2 * r);
    }
    for (int64_t k = 0; k < part; ++k) {
      for (int64_t r = 0; r < radix; ++r) std::copy_n(to + 2 * (r * part + k), 2, terms_.data() + 2 * r);
      for (int64_t bin = k; bin < count; bin += part) combine(radix, bin * step, to + 2 * bin);
    }
  }

 private:
  static int64_t smallestFactor(int64_t count) {
    for (int64_t factor = 2; factor * factor <= count; ++factor) {
      if (count % factor == 0) return factor;
    }
    return count;
  }

  void combine(int64_t radix, int64_t turn, double* result) const {
    double real = 0, imaginary = 0;
    for (int64_t r = 0, root = 0; r < radix; ++r, root += root + turn < length_ ? turn : turn - length_) {
      real += terms_[2 * r] * roots_[2 * root] - terms_[2 * r + 1] * roots_[2 * root + 1];
      imaginary += terms_[2 * r] * roots_[2 * root + 1] + terms_[2 * r + 1] * roots_[2 * root];
    }
    result[0] = real;
    result[1] = imaginary;
  }

  int64_t length_;
  Reals roots_, terms_;
};

/// Of signals [..., steps, 1 or 2], which are cut or filled up to `length`.
Tensor transformSignals(const Tensor& signals, int64_t length, bool inverse, bool onesided) {
  require(signals.dim(-1) == 1 || signals.dim(-1) == 2, "the last axis must have size 1 or 2, not ", signals.dim(-1));
  require(length > 0, "the length of the transform must be positive, not ", length);
  const Shape shape = withDim(withDim(signals.shape(), -1, 2), -2, length);
  const Reals input(growTo(narrow(signals, -2, 0, std::min(length, signals.dim(-2))), shape));
  Reals output = Reals::filled(shape);
  const Fourier fourier(input.size() > 0 ? length : 0, inverse);
  for (int64_t start = 0; start < input.size(); start += 2 * length) {
    double* signal = input.data() + start;
    for (int64_t k = length / 2 + 1; inverse && onesided && k < length; ++k) {
      signal[2 * k] = signal[2 * (length - k)];
      signal[2 * k + 1] = -signal[2 * (length - k) + 1];
    }
    fourier.transform(signal, output.data() + start);
  }
  for (double& value : output) value /= inverse ? static_cast<double>(length) : 1;
  if (!onesided) return output.release();
  return inverse ? narrow(output.release(), -1, 0, 1) : narrow(output.release(), -2, 0, length / 2 + 1);
}

void dft(Call& call) {
  const auto params = call.params<DftParams>();
  const Tensor& x = call.input(0);
  const int64_t size = x.dim(params.axis);
  const int64_t length = call.has(1)                         ? call.integer(1)
                         : params.inverse && params.onesided ? checkedMul(2, size - 1)
                                                             : size;
  Ints swap = offsetsOf({x.rank()}).toInts();
  std::swap(swap[params.axis], swap[x.rank() - 2]);
  call.give(
      castTo(permute(transformSignals(permute(x, swap), length, params.inverse, params.onesided), swap), x.type()));
}

void stft(Call& call) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Tensor x =
      call.input(0).rank() == 2 ? call.input(0).reshaped(joined(call.input(0).shape(), {1})) : call.inputOfRank(0, 3);
  const int64_t hop = call.integer(1), length = call.has(3)   ? call.integer(3)
                                                : call.has(2) ? call.input(2).size()
                                                              : x.dim(1);
  require(hop > 0 && length > 0 && length <= x.dim(1), "frames of ", length, ", ", hop,
          " apart, do not fit the signal ", x.shape());
  const Ints strides = stridesOf(x.shape());
  Tensor frames =
      stridedCopy(castTo(x, ElementType::Double), {x.dim(0), (x.dim(1) - length) / hop + 1, length, x.dim(2)},
                  {strides[0], std::min(hop, x.dim(1)) * strides[1], strides[1], 1});
  if (call.has(2))
    frames = arithmetic(Op::Mul, frames, castTo(call.inputOfShape(2, {length}), frames.type()).reshaped({length, 1}));
  call.give(castTo(transformSignals(frames, length, false, call.params<StftParams>().onesided), x.type()));
}

void cosineWindow(Call& call) {
  const auto params = call.params<SignalTableParams>();
  const Reals window = Reals::filled({call.integer(0)});
  const double step = kFullTurn / static_cast<double>(window.size() - (params.periodic ? 0 : 1));
  for (int64_t i = 0; i < window.size(); ++i) {
    const double angle = step * static_cast<double>(i);
    window[i] = params.alpha - params.beta * std::cos(angle) + params.gamma * std::cos(2 * angle);
  }
  call.give(window.to(params.type));
}

void melWeightMatrix(Call& call) {
  const int64_t bands = call.integer(0), length = call.integer(1), bins = length / 2 + 1;
  require(length >= 0, "dft_length is negative");
  const Reals weights = Reals::filled({bins, bands});
  const auto toMel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double rate = call.real(2), low = toMel(call.real(3)),
               step = (toMel(call.real(4)) - low) / (static_cast<double>(bands) + 2);
  const auto binOf = [&](int64_t edge) {
    const double hertz = 700 * (std::pow(10, (low + step * static_cast<double>(edge)) / 2595) - 1);
    const double bin = std::floor((static_cast<double>(length) + 1) * hertz / rate);
    require(bin >= 0 && bin <= static_cast<double>(bins), "the frequency ", hertz, " lies outside the spectrum");
    return static_cast<int64_t>(bin);
  };
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t left = binOf(band), center = binOf(band + 1), right = binOf(band + 2);
    for (int64_t bin = left; bin < std::min(std::max(right, center + 1), bins); ++bin) {
      const int64_t foot = bin < center ? left : right;
      weights[bin * bands + band] =
          bin == center ? 1 : static_cast<double>(bin - foot) / static_cast<double>(center - foot);
    }
  }
  call.give(weights.to(call.params<SignalTableParams>().type));
}

}  // namespace

void addSignalKernels(KernelTable& table) {
  table.add({Op::DFT}, dft);
  table.add({Op::STFT}, stft);
  table.add({Op::BlackmanWindow, Op::HammingWindow, Op::HannWindow}, cosineWindow);
  table.add({Op::MelWeightMatrix}, melWeightMatrix);
}

}  // namespace onnxfold::reference
