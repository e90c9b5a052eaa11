#include "tool/driver/verify/noise.h"

#include <algorithm>
#include <cmath>

#include "tool/driver/run/scan_elements.h"
#include "tool/driver/verify/magnitude.h"

namespace onnxfold {
namespace {

/// In a channel of this many elements it also counts how many of them moved: a step of a Floor may be noise in one
/// element, and is none in all.
constexpr int64_t kEnoughForMean = 32;

void addMoves(Noise::Item& item, const Tensor& expected, const Tensor& moved) {
  if (expected.shape() != moved.shape() || expected.type() != moved.type()) {
    item.sizeChange = std::max(item.sizeChange, std::abs(expected.size() - moved.size()));
    return;
  }
  if (!isRealType(expected.type())) return;
  const Channels channels(expected.shape());
  if (item.runs++ == 0) {
    item.shape = expected.shape();
    item.moves.resize(channels.count());
    item.scale = scaleOf(expected);
  }
  if (expected == moved) return;
  BlockReader before(expected), after(moved);
  int64_t flips = 0;
  double squares = 0;
  channels.accumulate(
      [&](int64_t first, std::span<double> out) {
        const std::span<const double> a = before.from(first), b = after.from(first);
        for (size_t i = 0; i < out.size(); ++i) {
          const double move = std::fabs(a[i] - b[i]);
          // A mask's stand-in for infinity moves by more than any real number.
          const bool counts = std::isfinite(move) && std::fabs(a[i]) <= item.scale;
          out[i] = counts ? move : 0;
          squares += counts ? a[i] * a[i] : 0;
          flips += std::isfinite(a[i]) != std::isfinite(b[i]) ? 1 : 0;
        }
      },
      item.moves);
  item.specialFlips = std::max(item.specialFlips, flips);
  item.squares = squares;
}

}  // namespace

double Noise::Item::excess(const Channels& channels, const std::vector<Channels::Sums>& errors) const {
  double worst = 0;
  for (size_t i = 0; i < errors.size(); ++i) {
    if (errors[i].largest == 0) continue;
    worst = std::max(worst, errors[i].largest / moves[i].largest);
    if (channels.elementsIn(i) >= kEnoughForMean)
      worst = std::max(worst, std::sqrt(errors[i].squares * runs / moves[i].squares));
  }
  // Where few elements jump, their number tells more than their squares do. It scatters by a jump or two.
  const Channels::Sums& whole = moves[Channels::kWhole];
  if (errors[Channels::kWhole].total > 0)
    worst = std::max(worst, errors[Channels::kWhole].total / (whole.total / runs + 2 * whole.largest));
  return worst / kMargin;
}

void Noise::add(const Datum& expected, const Datum& moved) {
  const std::span<const Tensor> before = tensorsOf(expected), after = tensorsOf(moved);
  if (before.size() != after.size()) return;
  items_.resize(before.size());
  for (size_t i = 0; i < before.size(); ++i) addMoves(items_[i], before[i], after[i]);
}

double Noise::largestMove() const {
  double largest = 0;
  for (const Item& item : items_) largest = std::max(largest, item.runs > 0 ? item.moves[Channels::kWhole].largest : 0);
  return largest;
}

bool Noise::dominatesValue() const {
  return std::ranges::any_of(items_, [](const Item& item) {
    return item.runs > 0 && kMargin * kMargin * item.moves[Channels::kWhole].squares > item.squares * item.runs;
  });
}

}  // namespace onnxfold
