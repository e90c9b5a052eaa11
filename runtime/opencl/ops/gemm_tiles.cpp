#include <algorithm>

#include "core/base/checked.h"
#include "runtime/opencl/ops/gemm.h"

namespace onnxfold::opencl {
namespace {

// rows, quads, down, across, step, slices
constexpr GemmTile kTiles[] = {
    {8, 2, 16, 16, 8},   {8, 2, 16, 16, 16}, {8, 2, 16, 8, 8},    {8, 2, 16, 8, 16},   {8, 2, 8, 16, 8},
    {8, 2, 8, 16, 16},   {8, 2, 8, 8, 8},    {8, 1, 16, 16, 16},  {8, 1, 8, 16, 16},   {4, 1, 16, 16, 16},
    {8, 1, 16, 8, 16},   {8, 1, 16, 8, 8},   {4, 1, 16, 8, 16},   {4, 1, 8, 16, 16},   {4, 1, 8, 8, 32},
    {4, 1, 16, 8, 0},    {4, 1, 32, 4, 0},   {4, 2, 16, 8, 0},    {4, 2, 32, 4, 0},    {2, 1, 16, 8, 0},
    {4, 1, 8, 8, 0, 4},  {4, 1, 4, 8, 0, 8}, {4, 1, 4, 4, 0, 16}, {4, 1, 2, 4, 0, 32}, {8, 1, 4, 8, 0, 8},
    {8, 1, 2, 8, 0, 16}, {4, 1, 4, 8, 0, 4}, {2, 1, 4, 4, 0, 8},  {1, 1, 1, 4, 0, 64}, {1, 1, 1, 16, 0, 16},
};

double estimate(const GemmTile& tile, const GemmSizes& sizes, const Device& device) {
  const int64_t groups = sizes.batches * ceilDiv(sizes.rows, tile.height()) * ceilDiv(sizes.columns, tile.width());
  const double waves = ceilDiv(groups, device.info().computeUnits);
  const double depth = roundUp(sizes.depth, std::max(tile.step, tile.slices * 4));
  const double reuse = tile.rows * tile.quads * 4.0 / (tile.rows + tile.quads * 4);
  if (!device.limits().hasFastLocalMemory && (tile.step > 0 || tile.slices > 1)) return 1e30;
  return waves * tile.height() * tile.width() * (depth + 16 + 8 * tile.slices) * (1 + (tile.step > 0 ? 2 : 5) / reuse) *
         (1 + 256.0 / (std::min(waves, 4.0) * tile.groupSize()));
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

std::span<const GemmTile> allGemmTiles() { return kTiles; }

std::vector<GemmTile> gemmTiles(const GemmSizes& sizes, const Device& device) {
  std::vector<GemmTile> tiles;
  for (const GemmTile& tile : kTiles) {
    if (tile.groupSize() <= device.limits().groupSize && tile.localBytes() <= device.limits().localBytes) {
      tiles.push_back(tile);
    }
  }
  if (tiles.empty()) tiles.push_back({.across = device.limits().groupSize});
  std::stable_sort(tiles.begin(), tiles.end(), [&](const GemmTile& a, const GemmTile& b) {
    return estimate(a, sizes, device) < estimate(b, sizes, device);
  });
  return tiles;
}

}  // namespace onnxfold::opencl
