#include <algorithm>
#include <limits>

#include "core/base/checked.h"
#include "runtime/opencl/ops/gemm.h"

namespace onnxfold::opencl {
namespace {

struct RatedTile {
  GemmTile tile;
  /// The relative time of a multiply-add while a compute unit is busy, and the cycles that each step waits.
  double cost, latency;
};

/// The tiles that won most often in the tuner on an H100, over ResNet-50 and MobileNet v2 at batches 1, 8 and 32. The
/// ratings are a least-squares fit of `estimate` to those timings; the last two tiles are for other devices.
// rows, quads, down, across, step, slices
constexpr RatedTile kTiles[] = {
    {{8, 2, 8, 16, 16}, 0.89, 515},    // 64x128
    {{8, 2, 16, 8, 8}, 0.90, 360},     // 128x64
    {{8, 1, 8, 16, 16}, 0.96, 735},    // 64x64
    {{8, 1, 16, 8, 16}, 1.09, 730},    // 128x32
    {{4, 1, 8, 16, 16}, 1.19, 480},    // 32x64
    {{4, 1, 16, 8, 16}, 1.25, 510},    // 64x32
    {{4, 1, 4, 8, 0, 8}, 2.29, 405},   // 16x32
    {{8, 1, 2, 8, 0, 16}, 2.61, 0},    // 16x32
    {{4, 1, 2, 4, 0, 32}, 2.96, 375},  // 8x16
    {{1, 1, 1, 4, 0, 64}, 9.81, 885},  // 1x16
    {{4, 1, 16, 8}, 1.57, 320},        // 64x32
    {{4, 2, 16, 8}, 2.1, 320},         // 64x64
    {{1, 1, 1, 64}, 10, 320},          // 1x256
};

/// In cycles of the compute unit that gets the most tiles.
double estimate(const RatedTile& rated, const GemmSizes& sizes, const Device& device) {
  constexpr double kLanes = 128, kStoreCost = 23, kSliceCost = 16;
  const GemmTile& tile = rated.tile;
  if (!device.limits().hasFastLocalMemory && tile.localBytes() > 0) return std::numeric_limits<double>::infinity();
  const int64_t tiles = sizes.batches * ceilDiv(sizes.rows, tile.height()) * ceilDiv(sizes.columns, tile.width());
  const int64_t results = ceilDiv(tiles, device.info().computeUnits) * tile.height() * tile.width();
  const int64_t step = std::max(tile.step, tile.slices * 4), steps = ceilDiv(sizes.depth, step);
  const double perResult =
      static_cast<double>(steps * step) * rated.cost + kStoreCost + (tile.slices > 1 ? kSliceCost * tile.slices : 0);
  return static_cast<double>(results) * perResult / kLanes + static_cast<double>(steps) * rated.latency;
}

}  // namespace

int64_t GemmTile::localBytes() const {
  if (step > 0) return int64_t{2} * step * (height() + 4 + width()) * 4;
  return slices > 1 ? int64_t{4} * height() * width() * slices : 0;
}

std::string GemmTile::name() const {
  const std::string size = cat(height(), "x", width(), " (", rows, "x", quads * 4, ")");
  if (step > 0) return cat("tiled ", size, " step ", step);
  return slices > 1 ? cat("split ", size, " in ", slices) : "direct " + size;
}

GemmTile GemmTile::within(int groupLimit) const {
  if (groupSize() <= groupLimit) return *this;
  const int items = std::min(groupLimit, 8);
  return {.down = groupLimit / items, .across = items};
}

std::vector<GemmTile> gemmTiles(const GemmSizes& sizes, const Device& device) {
  std::vector<RatedTile> usable;
  for (RatedTile rated : kTiles) {
    if (rated.tile.localBytes() == 0) rated.tile = rated.tile.within(device.limits().groupSize);
    if (rated.tile.groupSize() <= device.limits().groupSize && rated.tile.localBytes() <= device.limits().localBytes) {
      usable.push_back(rated);
    }
  }
  std::stable_sort(usable.begin(), usable.end(), [&](const RatedTile& a, const RatedTile& b) {
    return estimate(a, sizes, device) < estimate(b, sizes, device);
  });
  std::vector<GemmTile> tiles;
  tiles.reserve(usable.size());
  for (const RatedTile& rated : usable) tiles.push_back(rated.tile);
  return tiles;
}

}  // namespace onnxfold::opencl
