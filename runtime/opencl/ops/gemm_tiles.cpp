#include <algorithm>
#include <cmath>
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

/// For tensor cores, with up to 48 KiB of local memory. The ratings are fitted so that `estimateOnTensorCores` picks
/// the tuner's winners on an H100, over ResNet-50, MobileNet v2, ConvNeXt-T and ViT-B/16 at batches 1 and 32.
// rows, quads, down, across, step, slices, stages
constexpr RatedTile kHalfTiles[] = {
    {{64, 16, 2, 2, 32, 1, 3}, 0.104, 389},  // 128x128
    {{48, 16, 2, 2, 32, 1, 3}, 0.129, 241},  // 96x128
    {{32, 16, 2, 2, 32, 1, 4}, 0.138, 230},  // 64x128
    {{64, 8, 2, 2, 32, 1, 4}, 0.138, 281},   // 128x64
    {{32, 8, 2, 2, 64, 1, 3}, 0.16, 232},    // 64x64
    {{32, 8, 4, 1, 32, 1, 4}, 0.251, 270},   // 128x32
    {{16, 8, 4, 1, 64, 1, 4}, 0.208, 307},   // 64x32
    {{16, 8, 2, 2, 64, 1, 4}, 0.246, 159},   // 32x64
    {{16, 8, 2, 1, 64, 1, 6}, 0.424, 147},   // 32x32
    {{16, 8, 1, 2, 64, 1, 4}, 0.386, 270},   // 16x64
};
constexpr RatedTile kFloatTiles[] = {
    {{32, 16, 2, 2, 16, 1, 4}, 0.884, 441},  // 64x128
    {{32, 8, 2, 2, 32, 1, 3}, 0.939, 689},   // 64x64
    {{32, 8, 4, 1, 16, 1, 4}, 0.979, 491},   // 128x32
    {{16, 8, 4, 1, 32, 1, 4}, 1.047, 352},   // 64x32
    {{16, 8, 2, 2, 32, 1, 4}, 0.994, 439},   // 32x64
};

constexpr double kLanes = 128;

/// Of the portable kernels.
int64_t localBytes(const GemmTile& tile) {
  if (tile.step > 0) return int64_t{2} * tile.step * (tile.height() + 4 + tile.width()) * 4;
  return tile.slices > 1 ? int64_t{4} * tile.height() * tile.width() * tile.slices : 0;
}

/// The device runs rounds of whole tiles, and then the rest, perhaps in parts.
double estimateOnTensorCores(const RatedTile& rated, const GemmSizes& sizes, const Device& device) {
  constexpr double kStoreCost = 28, kRoundCycles = 1100, kSplitCycles = 3300, kPartCost = 0.068;
  const GemmTile& tile = rated.tile;
  const double area = tile.height() * tile.width();
  const auto round = [&](int64_t groups, int64_t depth) {
    const double results = static_cast<double>(groups) * area / kLanes;
    const double slab = std::hypot(rated.latency, results * tile.step * rated.cost);
    return groups > 0 ? static_cast<double>(ceilDiv(depth, tile.step)) * slab + results * kStoreCost + kRoundCycles : 0;
  };
  const int64_t units = device.info().computeUnits, perRound = units * tile.resident(), count = tile.countIn(sizes);
  const int64_t rounds = count / perRound;
  return static_cast<double>(rounds) * round(tile.resident(), sizes.depth) +
         round(ceilDiv(count % perRound * tile.parts, units), tile.partDepth(sizes)) +
         (tile.parts > 1 ? kSplitCycles + kPartCost * area * tile.parts : 0);
}

/// In cycles of the compute unit that gets the most tiles.
double estimate(const RatedTile& rated, const GemmSizes& sizes, const Device& device) {
  constexpr double kStoreCost = 23, kSliceCost = 16;
  const GemmTile& tile = rated.tile;
  if (tile.stages > 0) return estimateOnTensorCores(rated, sizes, device);
  if (!device.limits().hasFastLocalMemory && localBytes(tile) > 0) return std::numeric_limits<double>::infinity();
  const int64_t results = ceilDiv(tile.countIn(sizes), device.info().computeUnits) * tile.height() * tile.width();
  const int64_t step = std::max(tile.step, tile.slices * 4), steps = ceilDiv(sizes.depth, step);
  const double perResult =
      static_cast<double>(steps * step) * rated.cost + kStoreCost + (tile.slices > 1 ? kSliceCost * tile.slices : 0);
  return static_cast<double>(results) * perResult / kLanes + static_cast<double>(steps) * rated.latency;
}

/// Each also in parts, where its last round would leave compute units idle.
void addTensorTiles(std::span<const RatedTile> tiles, const GemmSizes& sizes, const Device& device,
                    std::vector<RatedTile>& usable) {
  constexpr int kMinSlabsPerPart = 3;
  for (RatedTile rated : tiles) {
    GemmTile& tile = rated.tile;
    usable.push_back(rated);
    for (const int parts : {2, 3, 4, 6, 8}) {
      tile.parts = parts;
      const int64_t depth = tile.partDepth(sizes), split = tile.countIn(sizes) - tile.wholeIn(sizes, device);
      const bool fitsOneRound = split * parts <= int64_t{tile.resident()} * device.info().computeUnits;
      if (split > 0 && split <= Queue::kCounters && fitsOneRound && depth >= kMinSlabsPerPart * tile.step &&
          depth * (parts - 1) < sizes.depth)
        usable.push_back(rated);
    }
  }
}

}  // namespace

int64_t GemmTile::countIn(const GemmSizes& sizes) const {
  return sizes.batches * ceilDiv(sizes.rows, height()) * ceilDiv(sizes.columns, width());
}

int64_t GemmTile::wholeIn(const GemmSizes& sizes, const Device& device) const {
  const int64_t round = parts > 1 ? int64_t{resident()} * device.info().computeUnits : 1;
  return countIn(sizes) / round * round;
}

int64_t GemmTile::partDepth(const GemmSizes& sizes) const {
  return parts > 1 ? roundUp(ceilDiv(sizes.depth, parts), step) : sizes.depth;
}

std::string GemmTile::name() const {
  const std::string size = cat(height(), "x", width(), " (", rows, "x", quads * 4, ")");
  if (stages > 0) return cat("tensor ", size, " step ", step, " in ", parts);
  if (step > 0) return cat("tiled ", size, " step ", step);
  return slices > 1 ? cat("split ", size, " in ", slices) : "direct " + size;
}

GemmTile GemmTile::within(int groupLimit) const {
  if (groupSize() <= groupLimit) return *this;
  const int items = std::min(groupLimit, 8);
  return {.down = groupLimit / items, .across = items};
}

std::vector<GemmTile> gemmTiles(const GemmSizes& sizes, const Device& device) {
  const DeviceLimits& limits = device.limits();
  std::vector<RatedTile> usable;
  for (RatedTile rated : kTiles) {
    if (localBytes(rated.tile) == 0) rated.tile = rated.tile.within(limits.groupSize);
    if (rated.tile.groupSize() <= limits.groupSize && localBytes(rated.tile) <= limits.localBytes)
      usable.push_back(rated);
  }
  if (limits.hasTensorCores && sizes.type == ElementType::Float16) addTensorTiles(kHalfTiles, sizes, device, usable);
  if (limits.hasTensorCores && sizes.type == ElementType::Float) addTensorTiles(kFloatTiles, sizes, device, usable);
  std::stable_sort(usable.begin(), usable.end(), [&](const RatedTile& a, const RatedTile& b) {
    return estimate(a, sizes, device) < estimate(b, sizes, device);
  });
  std::vector<GemmTile> tiles;
  tiles.reserve(usable.size());
  for (const RatedTile& rated : usable) tiles.push_back(rated.tile);
  return tiles;
}

}  // namespace onnxfold::opencl
