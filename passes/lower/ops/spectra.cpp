#include <cmath>
#include <numbers>

#include "core/ops/math_params.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

/// Of [..., length, 1 or 2] along the length, as one product with a table of cosines and sines.
/// The signal is cut, or filled up with zeros, to `size` samples.
Term fourier(const Term& signal, int64_t size, int64_t results, bool inverse, bool restoresReal) {
  constexpr int64_t kMaxTable = 1 << 24;
  const int64_t parts = signal.staticSize(-1), resultParts = restoresReal ? 1 : 2;
  const int64_t length = std::min(signal.staticSize(-2), restoresReal ? size / 2 + 1 : size);
  if (size < 1 || size > kMaxTable || length * results > kMaxTable) unsupported("its table would be too large");
  std::vector<double> table;
  for (int64_t n = 0; n < length; ++n) {
    // Half of a spectrum stands for its mirror image too.
    const double scale =
        !inverse ? 1 : (restoresReal && n > 0 && 2 * n != size ? 2.0 : 1.0) / static_cast<double>(size);
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t k = 0; k < results; ++k) {
        const double angle =
            (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(n * k % size) / static_cast<double>(size);
        table.push_back(scale * (part == 0 ? std::cos(angle) : -std::sin(angle)));
        if (!restoresReal) table.push_back(scale * (part == 0 ? std::sin(angle) : std::cos(angle)));
      }
    }
  }
  Formula& f = signal.formula();
  const Term lead = signal.sizes(0, signal.rank() - 2),
             rows = signal.slice(-2, 0, length).reshape({lead, f.ints({length * parts})});
  const Term matrix = f.of(Tensor::ofDoubles(signal.type(), {length * parts, results * resultParts}, table));
  return f(MatMul, {rows, matrix}).reshape({lead, f.ints({results, resultParts})});
}

int64_t knownNumber(const Term& scalar) {
  const std::optional<Ints> numbers = scalar->facts().ints();
  if (!numbers || numbers->size() != 1) unsupported("a length is computed at run time");
  return numbers->front();
}

Results dft(Formula& f) {
  const auto params = f.params<DftParams>();
  const bool restoresReal = params.inverse && params.onesided;
  const int64_t given = f[0].staticSize(params.axis), size = f.has(1)       ? knownNumber(f[1])
                                                             : restoresReal ? 2 * (given - 1)
                                                                            : given;
  const int64_t results = params.onesided && !params.inverse ? size / 2 + 1 : size;
  return fourier(f[0].move(params.axis, -2), size, results, params.inverse, restoresReal).move(-2, params.axis);
}

Results stft(Formula& f) {
  const Term signal = f[0].rank() == 2 ? f[0].unsqueeze({2}) : f[0], step = f[1].cast(ElementType::Int64).reshapeTo({});
  const int64_t size = f.has(2) ? f[2].staticSize(0) : f.has(3) ? knownNumber(f[3]) : signal.staticSize(1);
  const Term starts = f(Range, {f.integer(0), signal.size(1).squeeze({0}) - static_cast<double>(size - 1), step});
  const Term frames = signal.gather(1, starts.unsqueeze({1}) + f(Range, {f.integer(0), f.integer(size), f.integer(1)}));
  return fourier(f.has(2) ? frames * f[2].unsqueeze({1}) : frames, size,
                 f.params<StftParams>().onesided ? size / 2 + 1 : size, false, false);
}

}  // namespace

void addSpectra(Decompositions& table) {
  table.add({DFT}, dft);
  table.add({STFT}, stft);
}

}  // namespace onnxfold::lower
