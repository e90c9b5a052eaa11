#include "runtime/cpu/ops/product_split.h"

#include "core/base/checked.h"
#include "runtime/cpu/kernels/gemm_kernels.h"

namespace onnxfold::cpu {
namespace {

/// With weights that stay in L2, short blocks keep the result in L1. Others are streamed once per block, so a block
/// has as many rows as fit beside them.
int64_t rowsPerBlock(int64_t depth, int64_t columns) {
  constexpr int64_t kCachedFloats = 96 << 10;
  if (depth * columns <= kCachedFloats) return 48;
  return std::clamp<int64_t>(kCachedFloats / depth, 66, 102);
}

}  // namespace

ProductSplit::ProductSplit(const CpuContext& context, int64_t rows, int64_t depth, int64_t columns, int64_t panels,
                           int64_t copies)
    : rows_(rows),
      panels_(panels),
      tileRows_(gemmKernels(context.isa).tileRows),
      tiles_(ceilDiv(rows, tileRows_)),
      byPanels_(columns > 2 * rows) {
  // Few rows take as long as reading the weights does.
  constexpr int64_t kRowsPerRead = 8;
  nanoseconds_ = nanosecondsFor(static_cast<double>(std::max(rows, kRowsPerRead) * copies) * depth * columns);
  rowParts_ = std::min(tiles_, ceilDiv(rows, rowsPerBlock(depth, columns) + tileRows_));
  const int64_t wanted = ceilDiv(context.tasksFor(nanoseconds_), copies), threads = context.pool.threads();
  if (wanted == 1) return;
  if (byPanels_) {
    // Parts of equal size, unless there are too many to matter.
    panelParts_ = panels <= 4 * wanted ? panels : roundUp(2 * wanted, threads);
    if (blocks() < wanted && blocks() % threads != 0) rowParts_ = std::min(tiles_, roundUp(rowParts_, threads));
    return;
  }
  constexpr int64_t kMinTiles = 4;
  rowParts_ = std::max(rowParts_, std::min(wanted, tiles_ / kMinTiles));
  rowParts_ = std::min(tiles_, roundUp(rowParts_, std::min(threads, wanted)));
  if (rowParts_ < threads) panelParts_ = std::min(panels, ceilDiv(wanted, rowParts_));
}

ProductSplit::Block ProductSplit::block(int64_t index) const {
  const IndexRange tiles = partOf(tiles_, rowParts_, byPanels_ ? index % rowParts_ : index / panelParts_);
  return {{tiles.begin * tileRows_, std::min(rows_, tiles.end * tileRows_)},
          partOf(panels_, panelParts_, byPanels_ ? index / rowParts_ : index % panelParts_)};
}

int64_t ProductSplit::blockRows() const { return ceilDiv(tiles_, rowParts_) * tileRows_; }

}  // namespace onnxfold::cpu
