#include <algorithm>
#include <cmath>

#include "core/ops/vision_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"
#include "runtime/reference/sliding.h"

namespace onnxfold::reference {
namespace {

Ints spatialAxes(const Tensor& x) {
  requireMinimumRank(x, 2);
  return subShape(offsetsOf({x.rank()}).toInts(), 2);
}

Sliding slideOver(const Tensor& x, const PoolParams& params) {
  requireMinimumRank(x, 3);
  return Sliding::over(subShape(x.shape(), 2), params.window);
}

Shape pooledShape(const Tensor& x, const Sliding& sliding) {
  return joined(subShape(x.shape(), 0, 2), sliding.positions);
}

/// Calls visit(output, start, pixel) for each tap of each window; `start` is the offset of the input's plane.
template <class Visit>
void forEachTap(const Sliding& sliding, int64_t outputs, Visit visit) {
  if (outputs == 0) return;
  const int64_t total = elementCount(sliding.positions), planeSize = elementCount(sliding.image);
  for (Taps taps(sliding, 1); taps.next();) {
    for (int64_t plane = 0; plane * total < outputs; ++plane) {
      const int64_t* pixel = taps.pixels();
      for (int64_t tap = 0; tap < taps.perWindow(); ++tap) {
        for (int64_t i = 0; i < taps.count(); ++i) visit(plane * total + taps.first() + i, plane * planeSize, *pixel++);
      }
    }
  }
}

Tensor windowSums(const Tensor& x, const PoolParams& params) {
  if (params.window.kernel.empty()) return foldAxes(Op::Add, x, spatialAxes(x));
  const Sliding sliding = slideOver(x, params);
  const Reals values(x);
  Reals sums = Reals::filled(pooledShape(x, sliding));
  forEachTap(sliding, sums.size(), [&](int64_t output, int64_t start, int64_t pixel) {
    if (pixel >= 0) sums[output] += values[start + pixel];
  });
  return sums.release();
}

Tensor windowSizes(const Tensor& x, const PoolParams& params) {
  if (params.window.kernel.empty()) {
    return Tensor::scalar(ElementType::Double, static_cast<double>(elementCount(subShape(x.shape(), 2))));
  }
  const Sliding sliding = slideOver(x, params);
  Reals sizes = Reals::filled(sliding.positions);
  const int64_t lowestCounted = params.countIncludePad ? Taps::kPadding : 0;
  forEachTap(sliding, sizes.size(),
             [&](int64_t output, int64_t, int64_t pixel) { sizes[output] += pixel >= lowestCounted; });
  // A window that lies wholly in the padding has the average 0.
  for (double& size : sizes) size = std::max(size, 1.0);
  return sizes.release();
}

void average(Call& call) {
  call.give(castTo(averagePool(call.input(0), call.params<PoolParams>()), call.input(0).type()));
}

void lpPool(Call& call) {
  const auto params = call.params<PoolParams>();
  const Tensor& x = call.input(0);
  const Tensor powers =
      mapElements(ElementType::Double, [&](double value) { return std::pow(std::abs(value), params.p); }, x);
  call.give(mapElements(x.type(), [&](double sum) { return std::pow(sum, 1 / params.p); }, windowSums(powers, params)));
}

void globalMaxPool(Call& call) {
  const Tensor& x = call.input(0);
  call.give(castTo(foldAxes(Op::Max, x, spatialAxes(x)), x.type()));
}

void toColumnMajor(const Integers& offsets, const Tensor& x) {
  Ints perm = offsetsOf({x.rank()}).toInts();
  std::reverse(perm.begin() + 2, perm.end());
  Shape reversed = x.shape();
  std::reverse(reversed.begin() + 2, reversed.end());
  const Integers renumbered(permute(offsetsOf(reversed), perm));
  for (int64_t& offset : offsets) offset = offset < 0 ? offset : renumbered[offset];
}

void maxPool(Call& call) {
  const auto params = call.params<PoolParams>();
  const Tensor& x = call.input(0);
  const Sliding sliding = slideOver(x, params);
  const Reals values(x), best = Reals::filled(pooledShape(x, sliding), lowestValue(x.type()));
  Integers offsets = Integers::filled(best.shape(), -1);
  forEachTap(sliding, best.size(), [&](int64_t output, int64_t start, int64_t pixel) {
    if (pixel < 0) return;
    const double value = values[start + pixel];
    if (offsets[output] >= 0 && !(value > best[output]) && !std::isnan(value)) return;
    best[output] = value;
    offsets[output] = start + pixel;
  });
  call.give(best.to(x.type()));
  if (call.wants(1) && params.columnMajorIndices) toColumnMajor(offsets, x);
  call.setOutput(1, offsets.release());
}

void maxUnpool(Call& call) {
  const Tensor& x = call.input(0);
  requireMinimumRank(x, 3);
  const Sliding sliding = Sliding::transposed(subShape(x.shape(), 2), call.params<UnpoolParams>().window, {}, {});
  const Reals values(x), result = Reals::filled(joined(subShape(x.shape(), 0, 2), sliding.image));
  const Integers offsets(call.inputOfShape(1, x.shape()));
  for (int64_t i = 0; i < x.size(); ++i) result[normalizeIndex(offsets[i], result.size())] = values[i];
  // The indices count in the shape that the window implies; a larger one is filled up at the ends.
  call.give(growTo(result.to(x.type()), call.has(2) ? call.inputOfShape(2, {x.rank()}).toInts() : result.shape()));
}

}  // namespace

Tensor averagePool(const Tensor& x, const PoolParams& params) {
  return arithmetic(Op::Div, windowSums(x, params), windowSizes(x, params));
}

void addPoolKernels(KernelTable& table) {
  table.add({Op::AveragePool, Op::GlobalAveragePool}, average);
  table.add({Op::LpPool, Op::GlobalLpPool}, lpPool);
  table.add({Op::GlobalMaxPool}, globalMaxPool);
  table.add({Op::MaxPool}, maxPool);
  table.add({Op::MaxUnpool}, maxUnpool);
}

}  // namespace onnxfold::reference
