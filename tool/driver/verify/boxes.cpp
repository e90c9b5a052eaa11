#include "tool/driver/verify/boxes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

namespace onnxfold {
namespace {

constexpr int64_t kMaxRows = 2048, kMaxWidth = 256;
using Corners = std::array<float, 4>;

/// A list in which a second corner lies before the first has centres and sizes.
std::vector<Corners> cornersOf(const std::vector<float>& numbers, int64_t width) {
  std::vector<Corners> boxes;
  for (size_t at = width == 7 ? 1 : 0; at < numbers.size(); at += width)
    boxes.push_back({numbers[at], numbers[at + 1], numbers[at + 2], numbers[at + 3]});
  if (std::ranges::all_of(boxes, [](const Corners& box) { return box[2] >= box[0] && box[3] >= box[1]; })) return boxes;
  for (Corners& box : boxes) box = {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  return boxes;
}

bool overlap(const Corners& a, const Corners& b) {
  const auto area = [](const Corners& box) { return std::max(0.F, box[2] - box[0]) * std::max(0.F, box[3] - box[1]); };
  const float shared = area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return a == b || (shared > 0 && 2 * shared >= area(a) + area(b) - shared);
}

}  // namespace

bool BoxPairing::takes(const Tensor& rows) {
  return rows && isFloating(rows.type()) && rows.rank() >= 2 && rows.dim(-1) >= 4 && rows.dim(-1) <= kMaxWidth &&
         rows.size() / rows.dim(-1) <= kMaxRows;
}

BoxPairing::BoxPairing(const Tensor& expected, const Tensor& actual)
    : expectedRows_(expected.size() / expected.dim(-1)),
      actualRows_(actual.size() / expected.dim(-1)),
      order_(expectedRows_, -1) {
  const int64_t width = expected.dim(-1);
  const std::vector<float> first = expected.toFloats(), second = actual.toFloats();
  std::vector<std::tuple<float, int, int>> pairs;
  for (int i = 0; i < expectedRows_; ++i) {
    for (int j = 0; j < actualRows_; ++j) {
      float distance = 0;
      for (int64_t k = 0; k < width; ++k) distance += std::abs(first[i * width + k] - second[j * width + k]);
      pairs.emplace_back(std::isnan(distance) ? INFINITY : distance, i, j);
    }
  }
  std::ranges::sort(pairs);
  const std::vector<Corners> firstBoxes = cornersOf(first, width), secondBoxes = cornersOf(second, width);
  std::vector<bool> isTaken(actualRows_);
  for (const auto& [distance, i, j] : pairs) {
    if (order_[i] >= 0 || isTaken[j]) continue;
    order_[i] = j;
    isTaken[j] = true;
    matched_ += overlap(firstBoxes[i], secondBoxes[j]) ? 2 : 0;
  }
  for (int64_t j = 0; j < actualRows_; ++j) {
    if (!isTaken[j]) order_.push_back(j);
  }
}

std::optional<std::vector<float>> BoxPairing::inFirstOrder(const Tensor& expected, const Tensor& actual) const {
  const int64_t width = expectedRows_ > 0 ? expected.size() / expectedRows_ : 0;
  if (width == 0 || expected.size() != width * expectedRows_ || actual.size() != width * actualRows_)
    return std::nullopt;
  const std::vector<float> numbers = actual.toFloats();
  std::vector<float> sorted(order_.size() * width);
  for (size_t i = 0; i < order_.size(); ++i) {
    if (order_[i] >= 0) std::copy_n(&numbers[order_[i] * width], width, &sorted[i * width]);
  }
  return sorted;
}

}  // namespace onnxfold
