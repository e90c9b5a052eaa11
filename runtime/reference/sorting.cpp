#include <algorithm>
#include <bit>
#include <cmath>

#include "core/ops/index_params.h"
#include "core/ops/vision_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"

namespace onnxfold::reference {
namespace {

/// Integers in the order of the elements, with NaN last.
Integers sortKeys(const Tensor& x) {
  if (x.type() == ElementType::String) {
    std::vector<std::string_view> sorted(x.strings().begin(), x.strings().end());
    std::sort(sorted.begin(), sorted.end());
    Integers keys = Integers::filled(x.shape());
    for (int64_t i = 0; i < x.size(); ++i)
      keys[i] = std::lower_bound(sorted.begin(), sorted.end(), x.strings()[i]) - sorted.begin();
    return keys;
  }
  if (isIntegral(x.type())) {
    Integers keys(x);
    for (int64_t& key : keys) key ^= x.type() == ElementType::UInt64 ? INT64_MIN : 0;
    return keys;
  }
  Integers keys = Integers::filled(x.shape());
  int64_t* key = keys.data();
  for (const double value : Reals(x)) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    *key++ = std::isnan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude;
  }
  return keys;
}

/// Fills `order` with indices of keys that lie `step` apart, and sorts its first `count`. Ties go to the lower index.
void rankKeys(const Integers& order, int64_t count, const int64_t* keys, int64_t step, bool descending) {
  for (int64_t i = 0; i < order.size(); ++i) order[i] = i;
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [=](int64_t a, int64_t b) {
    return keys[a * step] == keys[b * step] ? a < b : (keys[a * step] > keys[b * step]) == descending;
  });
}

void topK(Call& call) {
  const auto params = call.params<TopKParams>();
  const Tensor& x = call.input(0);
  const Lanes lanes(x.shape(), params.axis);
  require(params.count <= lanes.length, "K is ", params.count, ", but the axis has only ", lanes.length, " elements");
  const Shape shape = withDim(x.shape(), params.axis, params.count);
  const Integers keys = sortKeys(x), order = Integers::filled({lanes.outer > 0 ? lanes.length : 0}),
                 offsets = Integers::filled(shape);
  Integers indices = Integers::filled(shape);
  lanes.forEach([&](int64_t start, int64_t lane) {
    rankKeys(order, params.count, keys.data() + start, lanes.inner, params.largest);
    const int64_t first = lane / lanes.inner * params.count * lanes.inner + lane % lanes.inner;
    for (int64_t i = 0; i < params.count; ++i) {
      indices[first + i * lanes.inner] = order[i];
      offsets[first + i * lanes.inner] = start + order[i] * lanes.inner;
    }
  });
  call.give(takeRuns(x, shape, offsets, 1));
  call.setOutput(1, indices.release());
}

/// For each slice of an axis, its rank among the different slices; `count` becomes their number.
Integers rankSlices(const Tensor& x, int64_t axis, int64_t& count) {
  const Lanes lanes(x.shape(), axis);
  const Integers keys(permute(sortKeys(x).release().reshaped({lanes.outer, lanes.length, lanes.inner}), {1, 0, 2}));
  const int64_t size = lanes.outer * lanes.inner;
  const auto before = [&](int64_t a, int64_t b) {
    const int64_t *left = keys.data() + a * size, *right = keys.data() + b * size;
    return std::lexicographical_compare(left, left + size, right, right + size);
  };
  const Integers order(offsetsOf({lanes.length}));
  std::sort(order.begin(), order.end(), before);
  Integers ranks = Integers::filled({lanes.length});
  count = 0;
  for (int64_t i = 0; i < order.size(); ++i) {
    if (i == 0 || before(order[i - 1], order[i])) ++count;
    ranks[order[i]] = count - 1;
  }
  return ranks;
}

void unique(Call& call) {
  const auto params = call.params<OptionalAxisParams>();
  const Tensor x = params.axis ? call.input(0) : call.input(0).reshaped({call.input(0).size()});
  int64_t count = 0, seen = 0;
  Integers groups = rankSlices(x, params.axis.value_or(0), count);
  Integers firsts = Integers::filled({count}), sizes = Integers::filled({count}),
           places = Integers::filled({count}, -1);
  for (int64_t i = 0; i < groups.size(); ++i) {
    int64_t& place = places[groups[i]];
    if (place < 0) {
      place = params.sorted ? groups[i] : seen++;
      firsts[place] = i;
    }
    groups[i] = place;
    ++sizes[place];
  }
  call.give(takeAlong(x, params.axis.value_or(0), firsts));
  call.setOutput(1, firsts.release());
  call.setOutput(2, groups.release());
  call.setOutput(3, sizes.release());
}

/// In float, so that an overlap that equals the threshold is not above it.
struct Box {
  Box(const double* numbers, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const auto a = static_cast<float>(numbers[axis]), b = static_cast<float>(numbers[axis + 2]);
      low[axis] = centered ? a - b / 2 : std::min(a, b);
      high[axis] = centered ? a + b / 2 : std::max(a, b);
    }
  }
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  float intersectionOverUnion(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis)
      shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }

  float low[2], high[2];
};

void nonMaxSuppression(Call& call) {
  const bool centered = call.params<SuppressionParams>().centered;
  const Tensor& scoreTensor = call.inputOfRank(1, 3);
  const int64_t classes = scoreTensor.dim(1), count = scoreTensor.dim(2), limit = call.has(2) ? call.integer(2) : 0;
  const double overlap = call.has(3) ? call.real(3) : 0;
  const std::optional<double> threshold = call.has(4) ? std::optional(call.real(4)) : std::nullopt;
  const Reals boxes(call.inputOfShape(0, {scoreTensor.dim(0), count, 4})), scores(scoreTensor);
  const Integers keys = sortKeys(scoreTensor), order = Integers::filled({scores.size() > 0 ? count : 0});
  Ints selected;
  std::vector<Box> kept;
  Lanes(scores.shape(), 2).forEach([&](int64_t start, int64_t lane) {
    rankKeys(order, count, keys.data() + start, 1, true);
    kept.clear();
    for (int64_t i = 0; i < count && std::ssize(kept) < limit; ++i) {
      if (threshold && !(scores[start + order[i]] > *threshold)) continue;
      const Box box(boxes.data() + (lane / classes * count + order[i]) * 4, centered);
      if (std::any_of(kept.begin(), kept.end(),
                      [&](const Box& other) { return box.intersectionOverUnion(other) > overlap; }))
        continue;
      kept.push_back(box);
      selected.insert(selected.end(), {lane / classes, lane % classes, order[i]});
    }
  });
  call.give(Tensor::of<int64_t>({std::ssize(selected) / 3, 3}, selected));
}

}  // namespace

void addSortingKernels(KernelTable& table) {
  table.add({Op::TopK}, topK);
  table.add({Op::Unique}, unique);
  table.add({Op::NonMaxSuppression}, nonMaxSuppression);
}

}  // namespace onnxfold::reference
